"""Our architectures. Importing the package registers them with fairseq."""

from fairseq_s2sdm.models import attention_gru, sutskever_lstm

__all__ = ["attention_gru", "sutskever_lstm"]
