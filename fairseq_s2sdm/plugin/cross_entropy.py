"""Gives fairseq's own label-smoothed criterion the cheaper softmax of ours."""

from typing import Any

import torch
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.models.transformer import TransformerModel

from fairseq_s2sdm.models.att2in import Att2inModel
from fairseq_s2sdm.models.attention_gru import AttentionGRUModel
from fairseq_s2sdm.models.show_and_tell import ShowAndTellModel
from fairseq_s2sdm.models.sutskever_lstm import SutskeverLSTMModel
from s2sdm.softmax import label_smoothed, read_logits

# Their log-probabilities are the log-softmax of their output. A subclass's may not be.
PLAIN_MODELS = (
    TransformerModel,
    AttentionGRUModel,
    SutskeverLSTMModel,
    Att2inModel,
    ShowAndTellModel,
)


def use_cheap_loss(criterion: Any) -> None:
    """The class stays, since fairseq resumes only a criterion of the same class."""
    stock = LabelSmoothedCrossEntropyCriterion.compute_loss
    if getattr(type(criterion), "compute_loss", None) != stock or criterion.ignore_prefix_size:
        return

    def compute_loss(model: Any, output: Any, sample: Any, reduce: bool = True) -> Any:
        logits, labels = output[0], sample["target"].flatten()
        plain = type(model) in PLAIN_MODELS and model.decoder.adaptive_softmax is None
        if not (plain and reduce and logits.dtype in (torch.float32, torch.bfloat16)):
            return stock(criterion, model, output, sample, reduce)
        logits, padding = logits.flatten(0, 1).unsqueeze(1), labels.eq(criterion.padding_idx)
        reading = read_logits(logits, labels, labels[:0], compare=False)
        nll, summed = (-each.squeeze(1).masked_fill(padding, 0).sum() for each in reading[:2])
        return label_smoothed(nll, summed, criterion.eps, logits.size(2)), nll.detach()

    criterion.compute_loss = compute_loss
