"""Distribution matching for fairseq. Importing the package registers it with fairseq."""

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.translator import Translator

__all__ = ["Translator", "UserError"]
