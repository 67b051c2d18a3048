"""Distributions over paraphrases: one small interface, and a file for each kind."""

from fairseq_s2sdm.augmenters import none, parallel, rnn, uniform

__all__ = ["none", "parallel", "rnn", "uniform"]
