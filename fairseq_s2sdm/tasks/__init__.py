"""Our tasks. Importing the package registers them with fairseq."""

from fairseq_s2sdm.tasks import translation

__all__ = ["translation"]
