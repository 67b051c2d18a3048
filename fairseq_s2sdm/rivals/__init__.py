"""The methods that distribution matching is compared with, a criterion a file.

None has state of its own. Their schedules follow fairseq's update count, as the learning rate
does: it resumes with a run, is the same on every rank, and starts again when fine-tuning.
"""

from fairseq_s2sdm.rivals import raml, rdrop, reinforce, self_critical, simcut

__all__ = ["raml", "rdrop", "reinforce", "self_critical", "simcut"]
