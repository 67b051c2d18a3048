"""Several runs side by side: their plan, their scores, the verdict and the report."""
