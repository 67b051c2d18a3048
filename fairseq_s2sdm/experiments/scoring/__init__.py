"""From finished runs to scores, a verdict and results.json."""
