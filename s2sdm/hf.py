"""`MatchingTrainer`: the `Seq2SeqTrainer` of transformers, with distribution matching as its loss.

Batches, optimisers, evaluation and saved models stay the library's own.
"""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset
from transformers import Seq2SeqTrainer, TrainerCallback

from s2sdm.augmenters.storage import holds_augmenters
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus, Direction
from s2sdm.distributed import private_randomness, sum_over_ranks
from s2sdm.errors import UserError
from s2sdm.figures import AVERAGES
from s2sdm.matcher import Matcher
from s2sdm.padding import repad
from s2sdm.protocols import SIDES, Progress
from s2sdm.settings import Settings
from s2sdm.stages import dropout_rates
from s2sdm.vocabulary import CONTROL_SYMBOL, WORD_START

STATE_FILE = "s2sdm.pt"  # in a checkpoint's folder
IGNORED = -100  # the library's label for padding
INPUTS = {"input_ids", "attention_mask", "labels", "decoder_input_ids", "decoder_attention_mask"}
READ_PAIRS = 100_000  # spread evenly over a larger dataset, or the first of a stream
LONGEST_TASK_PREFIX, PAIRS_FOR_A_TASK = 16, 20
Pair = dict[str, Tensor]


class MatchingTrainer(Seq2SeqTrainer):
    """`matching` is the method's `Settings`, or the name of a preset."""

    matcher: Matcher
    resumed: str | None = None  # the checkpoint's folder

    def __init__(self, *args: Any, matching: Settings | str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.matching = matching if isinstance(matching, Settings) else Settings.of(matching)
        network: Any = self.model
        unsupported = {
            "DeepSpeed or FSDP": self.is_deepspeed_enabled or self.is_fsdp_enabled,
            "compute_loss_func, since matching is its loss": self.compute_loss_func,
            "grid_slices. Use gradient_checkpointing": self.matching.grid_slices > 1,
            "a model without an encoder": not network.config.is_encoder_decoder,
        }
        for name in filter(unsupported.get, unsupported):
            raise UserError(f"MatchingTrainer does not support {name}")
        self.sums: Any = Counter()  # of the figures, since they were last logged
        self.own_dropout: list[tuple[nn.Module, str, float]] = []
        self.add_callback(Hooks(self))

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        if return_outputs or not model.training:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        if not hasattr(self, "matcher"):  # outside `train`
            self.begin_matching(self.get_train_dataloader())
        batch = self.batch_of(inputs)
        self.matcher.progress.batch += 1
        if not self.matcher.is_matching(self.adapted):
            self.matcher.pretrain(batch)
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        tokens = batch.target.ne(batch.pad).sum()
        weight = self.weight_of_a_token(tokens, num_items_in_batch)
        if scaler := self.accelerator.scaler:
            batch = replace(batch, loss_scale=scaler.get_scale() * float(weight))
        with self.accelerator.autocast():
            loss, figures = self.matcher.step(self.adapted.through(model), batch)
        figures |= {"ntokens": tokens, "nsentences": len(batch.target)}
        self.sums.update({key: figures[key] for key in {*AVERAGES, *AVERAGES.values()}})
        return weight * loss

    def weight_of_a_token(self, tokens: Tensor, in_update: Tensor | None) -> Tensor:
        """As in the library's own loss, so that a script's rate and clipping keep their meaning."""
        if in_update is None:
            return 1 / tokens
        counted = self.label_smoother is not None or self.adapted.counts_the_update
        devices = max(self.accelerator.num_processes, self.args.n_gpu)
        share = 1 / (in_update.flatten()[0] if counted else tokens)
        return share * (devices if self.args.average_tokens_across_devices else 1)

    def batch_of(self, inputs: Mapping[str, Any]) -> Batch:
        if not {"input_ids", "labels"} <= inputs.keys() <= INPUTS:
            raise UserError(
                f"MatchingTrainer needs batches of input_ids and labels, with no more than their "
                f"masks and decoder_input_ids, but these have {', '.join(inputs)}"
            )
        pad, source, labels = (
            self.text_tokenizer.pad_token_id,
            inputs["input_ids"],
            inputs["labels"],
        )
        if "attention_mask" in inputs:
            source = source.masked_fill(inputs["attention_mask"] == 0, pad)
        target = repad(labels.masked_fill(labels == IGNORED, pad), pad)
        network: Any = self.model
        if "decoder_input_ids" in inputs:
            start = inputs["decoder_input_ids"][:, 0]
        elif hasattr(network, "prepare_decoder_input_ids_from_labels"):  # mBART starts from a tag
            start = network.prepare_decoder_input_ids_from_labels(labels=target)[:, 0]
        else:
            start = torch.full_like(target[:, 0], network.config.decoder_start_token_id)
        return Batch(repad(source, pad), target, start, pad)

    @property
    def text_tokenizer(self) -> Any:
        found: Any = self.processing_class
        found = getattr(self.data_collator, "tokenizer", None) if found is None else found
        if found is None or found.pad_token_id in (None, found.eos_token_id):
            raise UserError(
                "MatchingTrainer needs the tokeniser, with a padding token of its own, as "
                "processing_class or in the data_collator"
            )
        return found

    def begin_matching(self, loader: Any) -> None:
        """Reads the training pairs, and fits a new `Matcher` to them."""
        args, device = self.args, self.args.device
        network: Any = self.model
        self.restore_dropout()  # `compute_loss` may have lowered it before `train`
        self.own_dropout = [(*place, getattr(*place)) for place in dropout_rates(network)]
        with private_randomness(device, args.seed, "read"):
            pairs = list(self.read_pairs())
            inputs = self._prepare_inputs(next(self.collated()))
            with self.accelerator.autocast():
                self.adapted = TransformersModel(self.model, inputs, args.n_gpu <= 1)
        source, target = (Tokens(self.text_tokenizer, side, pairs) for side in SIDES)
        prefixes = task_prefixes([pair["source"].tolist() for pair in pairs], source)
        settings = replace(
            self.matching,
            seed=args.seed,
            # The library gives the label its share of the smoothing too.
            label_smoothing=args.label_smoothing_factor * (1 - 1 / self.adapted.vocabulary),
            source_prefix=max(self.matching.source_prefix, *map(len, prefixes)),
        )
        self.matcher = Matcher(settings, source, target, Progress())
        self.sums.clear()
        if self.resumed and (file := Path(self.resumed, STATE_FILE)).exists():
            state = torch.load(file, map_location="cpu", weights_only=True)
            if holds_augmenters(state):
                self.matcher.load_state_dict(state)
        self.matcher.fit(
            Corpus(
                by_direction(pairs, prefixes, source, target),
                dictionaries={"source": source, "target": target},
                max_lengths=self.adapted.max_lengths,
                device=device,
                updates_per_epoch=self.updates_per_epoch(loader, len(pairs)),
                protected_prefixes={s: getattr(settings, f"{s}_prefix") for s in SIDES},
            )
        )

    def collated(self) -> Iterator[dict[str, Any]]:
        """Through the script's collator, which may be what tokenises."""
        dataset: Any = self.train_dataset
        if isinstance(dataset, IterableDataset):
            rows: Iterator[Any] = islice(dataset, READ_PAIRS)
        else:
            step = math.ceil(len(dataset) / READ_PAIRS)
            rows = (dataset[index] for index in range(0, len(dataset), step))
        collate = self._get_collator_with_removed_columns(self.data_collator, "training")
        while block := list(islice(rows, self.args.per_device_train_batch_size)):
            yield collate(block)

    def read_pairs(self) -> Iterator[Pair]:
        for inputs in self.collated():
            batch = self.batch_of(inputs)
            if inputs["labels"].eq(IGNORED).int().diff(dim=1).lt(0).any():
                raise UserError(
                    f"MatchingTrainer needs labels that are {IGNORED} only after their end. Set "
                    "the tokeniser's padding_side to right, and mask no part of a target"
                )
            for rows in zip(batch.source, batch.target, strict=True):
                yield {s: row[row != batch.pad] for s, row in zip(SIDES, rows, strict=True)}

    def updates_per_epoch(self, loader: Any, pairs_read: int) -> int:
        try:
            return math.ceil(len(loader) / self.args.gradient_accumulation_steps)
        except TypeError:  # a stream, which counts as one pass unless it was read to its end
            if pairs_read >= READ_PAIRS:
                return self.state.max_steps
            return math.ceil(pairs_read / self.get_total_train_batch_size(self.args))

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if self.sums and {"loss", "learning_rate"} <= logs.keys():  # as every rank logs them
            keys = sorted(self.sums)
            totals = torch.tensor([float(self.sums[key]) for key in keys], device=self.args.device)
            sum_over_ranks([totals])
            self.sums.clear()
            sums = dict(zip(keys, totals.tolist(), strict=True))
            logs |= {key: sums[key] / sums[count] for key, count in AVERAGES.items() if sums[count]}
        super().log(logs, *args, **kwargs)

    def _inner_training_loop(self, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """Matching lowers the model's dropout only while it trains."""
        self.resumed = kwargs.get("resume_from_checkpoint")
        try:
            return super()._inner_training_loop(batch_size, *args, **kwargs)
        finally:
            self.restore_dropout()

    def restore_dropout(self) -> None:
        while self.own_dropout:
            setattr(*self.own_dropout.pop())

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            torch.save(self.matcher.state_dict(), Path(output_dir, STATE_FILE))


class Hooks(TrainerCallback):
    def __init__(self, trainer: MatchingTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self.trainer.begin_matching(given["train_dataloader"])

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        progress, rates = self.trainer.matcher.progress, given["optimizer"].param_groups[0]
        progress.update, progress.batch = state.global_step, -1  # each batch counts itself
        progress.lr, progress.peak_lr = float(rates["lr"] or 0), rates.get("initial_lr") or 0

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self.trainer.accelerator.optimizer_step_was_skipped:  # fp16 overflowed
            self.trainer.matcher.abandon_update()
        else:
            with self.trainer.accelerator.autocast():
                self.trainer.matcher.end_update(self.trainer.adapted)


class TransformersModel:
    """The library's model as the method's `Model`.

    It runs by its own `forward`, so peft and distributed wrappers work as they do without us. So a
    source is encoded once for each of its targets.
    """

    def __init__(self, network: Any, inputs: Mapping[str, Any], may_hook: bool) -> None:
        """`inputs` are a batch, on which it sees how the model makes its logits and its loss."""
        self.network, self.wrapped, self.head = network, network, network.get_output_embeddings()
        halves = network.get_encoder(), network.get_decoder()
        limits = (getattr(half.config, "max_position_embeddings", 2**30) for half in halves)
        self.max_lengths = dict(zip(SIDES, limits, strict=True))
        self.separable, was_training = True, network.training
        with torch.no_grad():
            with self.caught_features(kept=None) as caught:
                plain = network.eval()(**inputs)
            logits = self.project(caught[0]) if caught else plain.logits[:0]
            self.separable = may_hook and logits.float().equal(plain.logits.float())
            many = 2 * inputs["labels"].numel()
            self.counts_the_update = not network(**inputs, num_items_in_batch=many).loss.isclose(
                plain.loss, rtol=0.1
            )
        network.train(was_training)
        self.vocabulary: int = plain.logits.size(2)

    def through(self, wrapped: nn.Module) -> "TransformersModel":
        """Gradients are shared among ranks only for what passes through their wrapper."""
        model = copy.copy(self)
        model.wrapped = wrapped
        return model

    def encode(self, batch: Batch, sources: Tensor, rows: Tensor) -> Tensor:
        return sources[rows]

    def decode(self, batch: Batch, previous: Tensor, encoded: Tensor) -> Tensor:
        inputs = {"input_ids": encoded, "attention_mask": encoded.ne(batch.pad).long()}
        inputs["decoder_input_ids"] = previous
        if not self.separable:
            return self.wrapped(**inputs, use_cache=False).logits
        with self.caught_features(kept=0) as caught:
            self.wrapped(**inputs, use_cache=False)
        return caught[0]

    @contextmanager
    def caught_features(self, kept: int | None) -> Iterator[list[Tensor]]:
        """The output layer's input. That layer then projects only its first `kept` positions."""
        caught: list[Tensor] = []

        def catch(_: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
            caught.append(given[0])
            return given[0][:, :kept]

        with self.head.register_forward_pre_hook(catch):
            yield caught

    def project(self, features: Tensor) -> Tensor:
        if not self.separable:
            return features
        logits, bias = self.head(features), getattr(self.network, "final_logits_bias", None)
        return logits if bias is None else logits + bias

    def projection_parameters(self) -> list[Tensor]:
        return [p for p in self.head.parameters() if self.separable and p.requires_grad]

    def dropout_rates(self) -> Iterator[tuple[nn.Module, str]]:
        return dropout_rates(self.network)


class Tokens:
    """One side's `Vocabulary`. Special and added tokens, such as the tags of languages, are spelt
    in angle brackets, and a space as in sentencepiece."""

    nspecial = 0

    def __init__(self, tokenizer: Any, side: str, pairs: Sequence[Pair]) -> None:
        self.tokenizer, ids = tokenizer, tokenizer.get_vocab()
        if side == "target" and getattr(tokenizer, "separate_vocabs", False):  # a few of Marian's
            ids = tokenizer.target_encoder
        counts = torch.cat([pair[side] for pair in pairs]).bincount(minlength=max(ids.values()) + 1)
        special = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
        has_marks = any(token.startswith(WORD_START) for token in ids)
        spaces = {} if has_marks else dict.fromkeys(map(ord, "Ġ "), WORD_START)  # as bytes have it
        self.count, self.symbols = counts.tolist(), [f"<{index}>" for index in range(len(counts))]
        for token, index in ids.items():
            self.symbols[index] = f"<{index}>" if token in special else token.translate(spaces)
        self.indices = {symbol: index for index, symbol in enumerate(self.symbols)}

    def __len__(self) -> int:
        return len(self.symbols)

    def __getitem__(self, index: int) -> str:
        return self.symbols[index]

    def index(self, symbol: str) -> int:
        return self.indices.get(symbol, self.unk())

    def pad(self) -> int:
        return self.tokenizer.pad_token_id

    def eos(self) -> int:
        return self.tokenizer.eos_token_id

    def unk(self) -> int:
        unknown = self.tokenizer.unk_token_id
        return self.pad() if unknown is None else unknown

    def tags_in(self, sentence: Tensor) -> list[str]:
        """Those at its ends. A byte looks like one, and is none."""
        ends = {*sentence[:2].tolist(), *sentence[-1:].tolist()} - self.marks
        symbols = (self.symbols[token] for token in sorted(ends))
        return [s for s in symbols if CONTROL_SYMBOL.fullmatch(s) and not s.startswith("<0x")]

    @cached_property
    def marks(self) -> set[int]:
        return {self.eos(), self.unk()}


def task_prefixes(sources: list[list[int]], vocabulary: Tokens) -> list[list[int]]:
    """Of each source: words that name its task, as T5's `translate English to German:` does. They
    are one of a few beginnings up to a colon, or else what all the sources begin with."""
    colons = {index for index, symbol in enumerate(vocabulary.symbols) if symbol.endswith(":")}
    heads = (source[:LONGEST_TASK_PREFIX] for source in sources)
    found = [h[: next((n for n, token in enumerate(h, 1) if token in colons), 0)] for h in heads]
    if all(found) and len(set(map(tuple, found))) * PAIRS_FOR_A_TASK <= len(sources):
        return found
    common = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sources, strict=False))
    return [[tokens[0] for tokens in common]] * len(sources)


def by_direction(
    pairs: Sequence[Pair], prefixes: Sequence[list[int]], source: Tokens, target: Tokens
) -> list[Direction]:
    """Pairs with the same tags have the same languages, and only they swap phrases."""
    groups = defaultdict(list)
    for pair, prefix in zip(pairs, prefixes, strict=True):
        tags = prefix, source.tags_in(pair["source"]), target.tags_in(pair["target"])
        groups[str(tags)].append(pair)
    return [Direction(name, name, own) for name, own in groups.items()]
