"""Our criteria. Importing the package registers them with fairseq."""

from fairseq_s2sdm.criterions import (
    distribution_matching,
    raml,
    rdrop,
    reinforce,
    self_critical,
    simcut,
)

__all__ = ["distribution_matching", "raml", "rdrop", "reinforce", "self_critical", "simcut"]
