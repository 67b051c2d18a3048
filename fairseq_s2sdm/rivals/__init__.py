"""The methods that distribution matching is compared with, a criterion a file."""

from fairseq_s2sdm.rivals import raml, rdrop, reinforce, self_critical, simcut

__all__ = ["raml", "rdrop", "reinforce", "self_critical", "simcut"]
