"""Actor-critic training (Bahdanau et al. 2017): a critic that reads the reference says what each
token is worth, and the model moves towards the tokens that are worth most.

The critic's Q(a | prefix) is the reward still to come if `a` is written next. It learns by temporal
differences from the model's samples, against a copy of itself that follows it slowly.
"""

import copy
import logging
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Optional

import torch
import torch.nn.functional as F
from fairseq.criterions import register_criterion
from fairseq.data import Dictionary
from omegaconf import II
from torch import Tensor, nn

from fairseq_s2sdm.models.attention_gru import AttentionGRUConfig, AttentionGRUModel
from fairseq_s2sdm.plugin.base import anchored
from fairseq_s2sdm.plugin.data import corpus_of
from fairseq_s2sdm.plugin.flags import Needs, TrainingCriterionConfig, unless
from fairseq_s2sdm.plugin.model import FairseqModel
from fairseq_s2sdm.plugin.sampling import sample_targets, without_dropout
from fairseq_s2sdm.rivals.policy_gradient import PolicyGradientCriterion
from s2sdm.batch import Batch
from s2sdm.distributed import private_randomness, sum_over_ranks
from s2sdm.errors import UserError, refuse_newer_format
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored, decode_grid, full_precision, score_chunks
from s2sdm.optimiser import AugmenterOptimiser
from s2sdm.settings import MOST_SAMPLES, flag
from s2sdm.vocabulary import dictionary_hash

logger = logging.getLogger(__name__)

VERSION_KEY, FORMAT_VERSION = "s2sdm_critic_version", 1
WARMUP_SHARE, LONGEST_WARMUP = 0.25, 4000


@dataclass
class ActorCriticConfig(TrainingCriterionConfig):
    actor_critic_samples: int = flag(
        1, "outputs drawn for each source", lowest=1, highest=MOST_SAMPLES
    )
    actor_critic_mle_share: float = flag(
        0.3, "the share of the loss that is cross-entropy", lowest=0, highest=1
    )
    actor_critic_warmup: Optional[int] = flag(
        None,
        "updates in which the critic pre-trains and the model trains by MLE (default: a quarter of "
        f"the run, and at most {LONGEST_WARMUP})",
        lowest=0,
    )
    actor_critic_width: int = flag(
        64, "embedding width of the critic; states are twice it", lowest=1, highest=2048
    )
    actor_critic_lr: float = flag(
        0.002, "learning rate of the critic's own Adam", lowest=0, highest=1
    )
    actor_critic_variance_penalty: float = flag(
        0.001, "how strongly the values of all tokens are drawn to their mean", lowest=0
    )
    actor_critic_target_rate: float = flag(
        0.2, "how far the critic's slow copy moves to it in an update", lowest=0, highest=1
    )

    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")


@register_criterion("actor_critic", dataclass=ActorCriticConfig)
class ActorCriticCriterion(PolicyGradientCriterion):
    """The loss is that of `reinforce`, with the critic's estimate of its gradient."""

    name = "actor_critic"
    cfg: ActorCriticConfig
    averages: ClassVar = {
        "reward": "nsentences",
        "critic_error": "sampled_tokens",
        "mle_only": "nsentences",
    }

    def __init__(self, cfg: ActorCriticConfig, task: Any) -> None:
        super().__init__(cfg, task)
        # Not a module, so fairseq neither optimises it nor casts it to fp16.
        self.critic = Critic(task.target_dictionary, cfg)
        self.anchor = nn.Parameter(torch.zeros(1))  # fairseq saves no criterion without one
        self.warmup = 0

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        learning = ["actor_critic_variance_penalty", "actor_critic_target_rate"]
        others = [f"actor_critic_{name}" for name in ("samples", "warmup", "width", "lr")]
        acts = cfg.actor_critic_mle_share < 1
        return {
            **unless(cfg.actor_critic_lr, "an --actor-critic-lr above 0", *learning),
            **unless(acts, "an --actor-critic-mle-share below 1", *learning, *others),
        }

    def begin_training(self, model: Any) -> None:
        cfg, corpus = self.cfg, corpus_of(self.task, model, self.cfg)
        self.critic.move_to(corpus.device)
        in_epochs = cfg.max_epoch and cfg.max_epoch * corpus.updates_per_epoch
        budget = min(cfg.max_update or math.inf, in_epochs or math.inf)
        default = int(min(WARMUP_SHARE * budget, LONGEST_WARMUP))
        self.warmup = default if cfg.actor_critic_warmup is None else cfg.actor_critic_warmup
        if (wait := self.warmup - self.critic.updates) >= budget:
            logger.warning(
                f"training ends within the critic's warm-up of {wait} updates, so it will be by "
                "maximum likelihood only. Train for longer, or lower --actor-critic-warmup."
            )
        elif wait > 0:
            logger.info(f"the critic warms up for {wait} updates, while the model trains by MLE")

    @property
    def mle_share(self) -> float:
        return 1.0 if self.critic.updates < self.warmup else self.cfg.actor_critic_mle_share

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        lengths = batch.target.ne(batch.pad).sum(dim=1)
        given = self.given_tokens(lengths)
        loss, figures = self.reference_loss(model, batch, given)
        with without_dropout(model):
            with self.randomness(given.device):
                samples = sample_targets(model, batch, self.samples, given)
            rewards = self.reward(samples, batch.all_references)
            # Times the length, as in the loss, a token's reward is of the order of one.
            surrogate, found = self.act(model, batch, samples, rewards * lengths.view(-1, 1, 1))
        earned = rewards.sum(dim=2).mean(dim=1)
        # The value is the risk itself, and the gradient is the surrogate's.
        risk = (lengths * (1 - earned)).sum() + (surrogate - surrogate.detach()) / self.samples
        loss = anchored(loss + (1 - self.mle_share) * risk, self.anchor)
        mle_only = len(lengths) * (self.mle_share == 1)
        return loss, {**figures, **found, "reward": earned.sum(), "mle_only": mle_only}

    def act(self, model: Any, batch: Batch, samples: Tensor, rewards: Tensor) -> Scored:
        """−Σ p(a | prefix)·Q(a | prefix), over the whole vocabulary at each step of each sample.
        It also gathers the critic's gradient. samples, rewards: (batch, samples, time)."""
        critic, rows, rewards = self.critic, samples.flatten(0, 1), rewards.flatten(0, 1)
        references = batch.target.repeat_interleave(samples.size(1), dim=0)
        teaches = torch.is_grad_enabled() and not self.progress.dummy_batch
        with full_precision(rows.device):
            states, slow_states = (net(references, rows) for net in (critic.fast, critic.slow))
        held = states.detach().requires_grad_()  # gathers the chunks' gradients

        def loss_of(chunk: Chunk) -> Scored:
            logits = chunk.logits.squeeze(1).float()
            policy = logits.index_fill(1, rows.new_tensor(batch.pad), -math.inf).softmax(dim=1)
            own = references[chunk.rows], rows[chunk.rows], chunk.scored
            with torch.no_grad():
                expected = (policy * critic.slow.values(slow_states[chunk.rows], *own)).sum(dim=1)
                to_come = F.pad(chunk.by_sentence(expected)[:, 1:], (0, 1))
            with torch.set_grad_enabled(teaches):
                values = critic.fast.values(held[chunk.rows], *own)
                error = critic.learn(
                    values, chunk.labels, (rewards[chunk.rows] + to_come)[chunk.scored]
                )
            figures = {"critic_error": error, "sampled_tokens": chunk.scored.sum()}
            return -(policy * values.detach()).sum(), figures

        with torch.set_grad_enabled(torch.is_grad_enabled() and self.mle_share < 1):
            grid = decode_grid(FairseqModel(model), batch, batch.source.unsqueeze(1), samples)
            scored = score_chunks(grid, loss_of)
        if teaches:
            with full_precision(rows.device):
                states.backward(held.grad)
        return scored

    def end_update(self, model: Any) -> None:
        self.critic.step()

    def abandon_update(self) -> None:
        self.critic.forget_gradients()

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {VERSION_KEY: FORMAT_VERSION, **self.critic.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any] | None, strict: bool = True) -> None:
        """A checkpoint without a critic that fits gives its model alone."""
        if state_dict is None or VERSION_KEY not in state_dict:
            return
        try:
            refuse_newer_format("the checkpoint's critic", state_dict[VERSION_KEY], FORMAT_VERSION)
        except UserError as error:
            # fairseq would answer any Exception here with advice about architectures.
            raise SystemExit(str(error)) from None
        if state_dict["shape"] == self.critic.shape:
            self.critic.load_state_dict(state_dict)
        else:
            logger.warning("the checkpoint's critic does not fit, so a new one is trained")


class ValueNetwork(nn.Module):
    """`attention_gru`, which reads the reference and then follows a sample.

    A value is the sum of three parts: one that all tokens share, a bonus for those of the reference
    that the sample still lacks, and the token's own. The first two are learnt long before each
    token has been drawn. If a repeat earned the bonus too, the model would loop on "a a a".
    """

    def __init__(self, dictionary: Dictionary, width: int) -> None:
        super().__init__()
        self.dictionary = dictionary
        shape = AttentionGRUConfig(
            encoder_embed_dim=width,
            decoder_embed_dim=width,
            encoder_hidden_size=2 * width,
            decoder_hidden_size=2 * width,
            dropout=0.0,
        )
        self.network = AttentionGRUModel.from_dictionaries(shape, dictionary, dictionary)
        self.network.decoder.embed_tokens = self.network.encoder.embed_tokens
        self.shared_and_bonus = nn.Linear(width, 2)
        for layer in (self.network.decoder.output_projection, self.shared_and_bonus):
            nn.init.zeros_(layer.weight)  # an untrained critic then prefers nothing
            nn.init.zeros_(layer.bias)

    def forward(self, references: Tensor, samples: Tensor) -> Tensor:
        """The state before each token of (rows, time), as (rows, time, width)."""
        previous = F.pad(samples[:, :-1], (1, 0), value=self.dictionary.eos())
        return self.network.decoder.extract_features(previous, self.network.encoder(references))[0]

    def values(self, states: Tensor, references: Tensor, samples: Tensor, scored: Tensor) -> Tensor:
        """At the `scored` positions of (rows, time), as (positions, vocabulary)."""
        states, (row, step) = states[scored], scored.nonzero().unbind(dim=1)
        own = self.network.decoder.output_layer(states)
        wanted = references[row].ne(self.dictionary.pad())
        written = torch.arange(samples.size(1), device=step.device) < step.unsqueeze(1)
        lacking = torch.zeros_like(own).scatter_add_(1, references[row], wanted.to(own))
        lacking.scatter_add_(1, samples[row], -written.to(own))
        shared, bonus = self.shared_and_bonus(states).split(1, dim=1)
        return own + shared + bonus * lacking.gt(0)


class Critic:
    """The value network, its slow copy and its optimiser, which stay the same on every rank."""

    def __init__(self, dictionary: Dictionary, cfg: ActorCriticConfig) -> None:
        self.cfg = cfg
        self.shape = {"dictionary": dictionary_hash(dictionary), "width": cfg.actor_critic_width}
        with private_randomness(torch.device("cpu"), cfg.seed, "critic"):
            self.fast = ValueNetwork(dictionary, cfg.actor_critic_width)
        self.slow = copy.deepcopy(self.fast).requires_grad_(False)
        self.optimiser = AugmenterOptimiser(self.fast)
        self.updates = 0  # its own count, since fairseq's starts again when fine-tuning
        self.tokens = 0  # that this rank's gradient is summed over

    def move_to(self, device: torch.device) -> None:
        self.fast.to(device)
        self.slow.to(device)
        self.optimiser.restore(self.optimiser.state_dict()["state"])

    def learn(self, values: Tensor, drawn: Tensor, goals: Tensor) -> Tensor:
        """Adds to the gradient, and returns the squared error of the drawn tokens' values.

        values: (positions, vocabulary). Without the penalty on their spread, the model would chase
        the rare tokens whose values have never been corrected.
        """
        error = (values.gather(1, drawn.unsqueeze(1)).squeeze(1) - goals).square().sum()
        if values.requires_grad:
            spread = (values - values.mean(dim=1, keepdim=True)).square().sum()
            (error + self.cfg.actor_critic_variance_penalty * spread).backward()
            self.tokens += len(drawn)
        return error.detach()

    @torch.no_grad()
    def step(self) -> None:
        tokens = self.optimiser.weights[0].new_tensor(self.tokens)
        sum_over_ranks([tokens])
        self.optimiser.update(self.cfg.actor_critic_lr, tokens.item())
        for slow, fast in zip(self.slow.parameters(), self.fast.parameters(), strict=True):
            slow.lerp_(fast, self.cfg.actor_critic_target_rate)
        self.updates, self.tokens = self.updates + 1, 0

    def forget_gradients(self) -> None:
        self.optimiser.zero_grad()
        self.tokens = 0

    def state_dict(self) -> dict[str, Any]:
        """Plain tensors, numbers and strings, which any fairseq can load."""
        return {
            "shape": self.shape,
            "updates": self.updates,
            "weights": self.fast.state_dict(),
            "slow_weights": self.slow.state_dict(),
            "optimiser": self.optimiser.state_dict()["state"],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        self.fast.load_state_dict(state["weights"])
        self.slow.load_state_dict(state["slow_weights"])
        self.optimiser.restore(state["optimiser"])
