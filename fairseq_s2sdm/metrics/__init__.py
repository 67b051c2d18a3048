"""Similarities between batches of token ids, for use as rewards."""

from fairseq_s2sdm.metrics.bleu import sentence_bleu
from fairseq_s2sdm.metrics.edits import edit_similarity

SIMILARITIES = {"bleu": sentence_bleu, "edit": edit_similarity}
