"""Distribution matching for fairseq. Importing the package registers it with fairseq."""

from fairseq_s2sdm.errors import UserError

__all__ = ["UserError"]
