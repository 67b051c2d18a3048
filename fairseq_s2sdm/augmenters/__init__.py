"""Distributions over paraphrases: one small interface, and a file for each kind."""

from fairseq_s2sdm.augmenters import gaussian, none, parallel, rnn, uniform

__all__ = ["gaussian", "none", "parallel", "rnn", "uniform"]
