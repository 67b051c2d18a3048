"""`--arch pretrained`: a sequence-to-sequence model of Hugging Face, run by its own library.

Its layers and weights stay the library's. Only the rows of its embeddings are put in the order of
the fairseq dictionary. Language tags are added here, so data and criteria see plain sentences.
"""

import argparse
import ast
import logging
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.models import (
    FairseqDecoder,
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    FairseqIncrementalDecoder,
    register_model,
    register_model_architecture,
)
from torch import Tensor, nn

from fairseq_s2sdm.models.parent_network import (
    add_adapters,
    build_network,
    hold_padding_row,
    kept_in_fp32,
    load_network,
    merge_adapters,
    spare_from_autocast,
)
from fairseq_s2sdm.text.parent_tags import SOURCE, TARGET, is_written, tag_of
from s2sdm.errors import UserError
from s2sdm.padding import repad

logger = logging.getLogger(__name__)

ARCH = "pretrained"
RELATIVE_POSITIONS = 1024  # T5 has no limit of its own, so it gets that of fairseq's tasks


@register_model(ARCH)
class PretrainedModel(FairseqEncoderDecoderModel):
    def __init__(self, network: Any, dictionary: Dictionary, frame: Sequence[list[int]]) -> None:
        before_source, after_source, before_target = frame
        super().__init__(
            ParentEncoder(network, dictionary, before_source, after_source),
            ParentDecoder(network, dictionary, before_target),
        )
        # Not as a submodule, or a checkpoint would list every weight twice.
        object.__setattr__(self, "network", network)
        for layer in kept_in_fp32(network):
            spare_from_autocast(layer)
        # Marian starts from a row of zeros, which its converters take for granted.
        if before_target[0] == self.decoder.embed_tokens.padding_idx:
            hold_padding_row(self.decoder.embed_tokens)

    def half(self) -> "PretrainedModel":
        layers = kept_in_fp32(self.network)
        kept = {weight: weight.data for layer in layers for weight in layer.parameters()}
        super().half()
        for weight, values in kept.items():
            weight.data = values
        return self

    @staticmethod
    def add_args(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--parent-model", metavar="NAME", help="a Hugging Face name or folder")
        add("--dropout", type=float, metavar="P", help="default: the parent's own")
        add(
            "--lora-rank",
            type=int,
            metavar="R",
            help="freeze the parent, and train low-rank adapters and new symbols' embeddings",
        )
        add(
            "--parent-config",
            type=ast.literal_eval,
            metavar="DICT",
            help="a checkpoint's record of its parent's shape, in place of --parent-model",
        )

    @classmethod
    def build_model(cls, args: Any, task: Any) -> "PretrainedModel":
        """`args` goes into checkpoints, so it is left with all that rebuilds the model offline."""
        dictionary, flags = task.target_dictionary, getattr(task, "args", None) or task.cfg
        if task.source_dictionary != dictionary or getattr(flags, "left_pad_target", False):
            raise UserError(
                f"--arch {ARCH} needs data from s2sdm prepare --like, and no --left-pad-target"
            )
        if args.lora_rank < 0:
            raise UserError(f"--lora-rank {args.lora_rank} is below 0")
        if args.parent_model:
            network, args.parent_config = load_network(args.parent_model, dictionary, args.dropout)
            args.parent_model = None
        elif args.parent_config:
            network = build_network(args.parent_config, dictionary, args.dropout)
        else:
            raise UserError(f"--arch {ARCH} needs --parent-model NAME")
        if not hasattr(args, "parent_frame"):
            args.parent_frame = _frame(args.parent_config, dictionary, flags)
        if args.lora_rank:
            add_adapters(network, args.lora_rank)
        model = cls(network.train(), dictionary, args.parent_frame)
        if args.lora_rank:
            model.decoder.new_rows = NewRows(network, args.parent_config["inherited_rows"])
        return model

    def unwrapped(self) -> Any:
        """The library's own model, with adapters merged into it. This one is then spent."""
        if self.decoder.new_rows is not None:
            merge_adapters(self.network)
            self.decoder.new_rows.merge(self.network)
        return self.network


@register_model_architecture(ARCH, ARCH)
def base_architecture(args: Any) -> None:
    defaults = {"parent_model": None, "parent_config": None, "dropout": None, "lora_rank": 0}
    for name, value in defaults.items():
        setattr(args, name, getattr(args, name, value))


def _frame(settings: dict, dictionary: Dictionary, task_flags: Any) -> list[list[int]]:
    """The ids that go before a source, after it, and before a target."""

    def index(mark: int) -> int:
        if not (side := {SOURCE: "source", TARGET: "target"}.get(mark)):
            return mark
        language = getattr(task_flags, f"{side}_lang", None) or "(none given)"
        if not (tag := tag_of(language, dictionary.symbols)):
            raise UserError(
                f"the dictionary has no tag for the {side} language {language}. "
                "s2sdm prepare --like adds one."
            )
        logger.info(f"the parent's tag for {language} is {tag}")
        return dictionary.index(tag)

    frame = settings.get("frame") or _unrecorded_frame(settings["family"], dictionary)
    return [list(map(index, part)) for part in frame]


def _unrecorded_frame(family: str, dictionary: Dictionary) -> list[list[int]]:
    """What a checkpoint was trained with, if it is too old to have a record of its parent's."""
    if family == "MBartTokenizer":
        return [[], [SOURCE], [TARGET]]
    if family in ("NllbTokenizer", "M2M100Tokenizer", "MBart50Tokenizer"):
        return [[SOURCE], [], [dictionary.eos(), TARGET]]
    tagged = family == "MarianTokenizer" and any(map(is_written, dictionary.symbols))
    return [[TARGET] * tagged, [], [dictionary.pad()]]


def _framed(before: list[int], tokens: Tensor, after: Sequence[int] = ()) -> Tensor:
    marks = [tokens.new_tensor(each).expand(len(tokens), -1) for each in (before, after)]
    return torch.cat([marks[0], tokens, marks[1]], dim=1)


def _positions(network: Any) -> int:
    return getattr(network.config, "max_position_embeddings", RELATIVE_POSITIONS)


class ParentEncoder(FairseqEncoder):
    def __init__(
        self, network: Any, dictionary: Dictionary, before: list[int], after: list[int]
    ) -> None:
        super().__init__(dictionary)
        self.stack, self.before, self.after = network.get_encoder(), before, after
        written = torch.tensor(list(map(is_written, dictionary.symbols)))
        self.register_buffer("written", written if written[before].any() else None, False)

    @property
    def embed_tokens(self) -> nn.Module:
        return self.stack.embed_tokens

    def forward(self, src_tokens: Tensor, src_lengths: Any = None, **_: Any) -> dict[str, Tensor]:
        pad = self.dictionary.pad()
        tokens = _framed(self.before, src_tokens, self.after)
        if self.written is not None:  # a line that brings its own tag gets no second one
            tagged = self.written[src_tokens].any(dim=1, keepdim=True)
            tokens[:, : len(self.before)].masked_fill_(tagged, pad)
        tokens = repad(tokens, pad)
        present = tokens.ne(pad)
        states = self.stack(input_ids=tokens, attention_mask=present).last_hidden_state
        return {"states": states, "present": present}  # (batch, time, width) and (batch, time)

    def reorder_encoder_out(self, encoder_out: dict[str, Tensor], new_order: Tensor) -> Any:
        return {name: each.index_select(0, new_order) for name, each in encoder_out.items()}

    def max_positions(self) -> int:
        return _positions(self.stack) - len(self.before) - len(self.after)


class ParentDecoder(FairseqIncrementalDecoder):
    forward = FairseqDecoder.forward  # features and then `output_layer`, as the grid can split it

    def __init__(self, network: Any, dictionary: Dictionary, before: list[int]) -> None:
        super().__init__(dictionary)
        self.stack, self.before = network.get_decoder(), before
        self.output_projection = network.lm_head
        self.register_buffer("bias", getattr(network, "final_logits_bias", [None])[0])
        scaled = getattr(network.config, "scale_decoder_outputs", False)  # the first T5
        self.scale = network.config.d_model**-0.5 if scaled else 1.0
        self.new_rows: NewRows | None = None

    @property
    def embed_tokens(self) -> nn.Module:
        return self.stack.embed_tokens

    def extract_features(
        self, prev_output_tokens: Tensor, encoder_out: Any, incremental_state: Any = None, **_: Any
    ) -> tuple[Tensor, None]:
        """The parent's own start takes the place of fairseq's first token."""
        tokens = _framed(self.before, prev_output_tokens[:, 1:])
        cache = self._cache(incremental_state)
        states = self.stack(
            input_ids=tokens if cache is None else tokens[:, cache.get_seq_length() :],
            encoder_hidden_states=encoder_out["states"],
            encoder_attention_mask=encoder_out["present"],
            cache=cache,
            use_cache=cache is not None,
        ).last_hidden_state
        return states[:, -prev_output_tokens.size(1) :] * self.scale, None

    def output_layer(self, features: Tensor, **_: Any) -> Tensor:
        logits = F.linear(features, self.output_projection.weight, self.bias)
        return logits if self.new_rows is None else self.new_rows.add_to(logits, features)

    def _cache(self, incremental_state: Any) -> Any:
        if incremental_state is None:
            return None
        if self.get_incremental_state(incremental_state, "cache") is None:
            from transformers import DynamicCache, EncoderDecoderCache

            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
            self.set_incremental_state(incremental_state, "cache", cache)
        return self.get_incremental_state(incremental_state, "cache")

    def reorder_incremental_state(self, incremental_state: Any, new_order: Tensor) -> None:
        self._cache(incremental_state).reorder_cache(new_order)

    def max_positions(self) -> int:
        return _positions(self.stack) - len(self.before) + 1


class NewRows(nn.Module):
    """Under adapters, what the embeddings of added symbols learn while the table stays frozen.

    peft's trainable tokens would copy the whole table for each chunk and each step of a search.
    """

    def __init__(self, network: Any, inherited: int) -> None:
        super().__init__()
        table = network.get_input_embeddings().weight
        self.first = min(inherited, len(table) - 1)  # a row at least, to have one to grow from
        self.inputs = nn.Parameter(torch.zeros_like(table[self.first :]))
        tied = network.lm_head.weight is table
        self.outputs = self.inputs if tied else nn.Parameter(torch.zeros_like(self.inputs))
        stacks = network.get_encoder(), network.get_decoder()
        self.hooks = [
            embedding.register_forward_hook(self.embed)
            for embedding in {stack.embed_tokens for stack in stacks}
        ]

    def embed(self, embedding: nn.Module, given: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        rows = given[0] - self.first
        changes = F.embedding(rows.clamp_min(0), self.inputs) * rows.ge(0).unsqueeze(-1)
        return embedded + changes * getattr(embedding, "embed_scale", 1.0)

    def add_to(self, logits: Tensor, features: Tensor) -> Tensor:
        return logits + F.pad(F.linear(features, self.outputs), (self.first, 0))

    @torch.no_grad()
    def merge(self, network: Any) -> None:
        network.get_input_embeddings().weight[self.first :] += self.inputs
        if self.outputs is not self.inputs:
            network.lm_head.weight[self.first :] += self.outputs
        for hook in self.hooks:
            hook.remove()
