"""SimCut (Gao et al. 2022): a clean pass and one with tokens cut out are made to agree."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from fairseq_s2sdm.metrics.rewards import last_tokens
from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.plugin.flags import Needs, TrainingCriterionConfig, unless
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.batch import Batch
from s2sdm.errors import UserError
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored, decode_grid, score_chunks
from s2sdm.settings import flag
from s2sdm.stages import ramp


@dataclass
class SimCutConfig(TrainingCriterionConfig):
    simcut_alpha: float = flag(3.0, "the weight of the divergence between the two passes", lowest=0)
    simcut_rate: float = flag(
        0.05, "the probability that a token's embedding is set to zero", lowest=0, highest=1
    )
    simcut_ramp_updates: int = flag(0, "updates over which the weight rises from zero", lowest=0)


@register_criterion("simcut", dataclass=SimCutConfig)
class SimCutCriterion(TrainingCriterion):
    """CE(clean) + α·KL(clean ‖ cut), with the gradient through both passes."""

    name = "simcut"
    cfg: SimCutConfig
    averages: ClassVar = {"divergence": "ntokens"}

    def __init__(self, cfg: SimCutConfig, task: Any) -> None:
        super().__init__(cfg, task)
        if task.source_dictionary is None:
            raise UserError(
                "--criterion simcut cuts source tokens, and images have none. Use rdrop."
            )

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        names = "simcut_rate", "simcut_ramp_updates"
        return unless(cfg.simcut_alpha, "a --simcut-alpha above 0", *names)

    def begin_training(self, model: Any) -> None:
        token_embeddings(model)  # refuses a model that has none

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        alpha = self.cfg.simcut_alpha * ramp(self.progress.update, self.cfg.simcut_ramp_updates)

        def loss_of(chunk: Chunk) -> Scored:
            clean, cut = chunk.log_probs.unbind(1)
            divergence = (clean.exp() * (clean - cut)).sum()
            scores, sums = clean.gather(1, chunk.labels.unsqueeze(1)), clean.sum(1, keepdim=True)
            losses, figures = self.token_losses(chunk, scores, sums)
            figures["divergence"] = divergence / math.log(2)
            return losses.sum() + alpha * divergence, figures

        pair = batch.source.unsqueeze(1), batch.target.unsqueeze(1)
        grid = decode_grid(FairseqModel(model), batch, *pair)
        marks = torch.cat([batch.start, last_tokens(batch.source, batch.pad)])
        with self.randomness(batch.target.device), tokens_cut(model, self.cfg.simcut_rate, marks):
            cut_features = decode_grid(FairseqModel(model), batch, *pair).features
        both = torch.cat([grid.features, cut_features], dim=2)
        return score_chunks(replace(grid, features=both), loss_of)


def token_embeddings(model: Any) -> set[nn.Module]:
    """The encoder's and the decoder's, which may be one module."""
    found = [getattr(part, "embed_tokens", None) for part in (model.encoder, model.decoder)]
    modules = [each for each in found if isinstance(each, nn.Module)]
    if len(modules) < len(found):
        raise UserError(
            f"--criterion simcut needs an `embed_tokens` module in the encoder and the decoder, "
            f"and {type(model).__name__} lacks one. Use --criterion rdrop."
        )
    return set(modules)


def draw_cuts(tokens: Tensor, rate: float) -> Tensor:
    return torch.rand(tokens.shape, device=tokens.device) < rate


@contextmanager
def tokens_cut(model: Any, rate: float, spared: Tensor) -> Iterator[None]:
    """Inside, a token's embedding is zeroed with probability `rate`, unless it is `spared`."""

    def cut(_: nn.Module, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        cuts = draw_cuts(inputs[0], rate) & ~torch.isin(inputs[0], spared)
        return embedded.masked_fill(cuts.unsqueeze(-1), 0)

    with ExitStack() as hooks:
        for embedding in token_embeddings(model):
            hooks.enter_context(embedding.register_forward_hook(cut))
        yield
