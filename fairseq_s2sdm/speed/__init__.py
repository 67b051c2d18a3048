"""The same arithmetic as fairseq's, in less time."""
