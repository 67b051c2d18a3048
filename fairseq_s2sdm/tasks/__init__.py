"""Our tasks. Importing the package registers them with fairseq."""

from fairseq_s2sdm.tasks import captioning, translation

__all__ = ["captioning", "translation"]
