"""Text, corpora and data folders."""
