"""Training runs through the real `fairseq-train`, comparisons of them, and the report."""
