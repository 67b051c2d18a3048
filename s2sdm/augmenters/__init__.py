"""Distributions over paraphrases and edits of a pair: `base.py`, and a file for each kind."""

from s2sdm.augmenters import consensus, gaussian, lexical, parallel, swaps, trust, uniform

__all__ = ["consensus", "gaussian", "lexical", "parallel", "swaps", "trust", "uniform"]
