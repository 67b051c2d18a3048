"""A folder for CTranslate2: writing one from a checkpoint, and searching with it.

CTranslate2 loads the folder by itself. Beside its files are those of a model folder that process
text, and a record of how to decode. It has no ensembles, so further members lie in folders of their
own. Each proposes translations, and all of them score those.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from fairseq.models.transformer import TransformerModelBase

from fairseq_s2sdm.files import read_versioned, write_json
from fairseq_s2sdm.models.pretrained import PretrainedModel
from fairseq_s2sdm.text.directions import Direction
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.translating.card import members_in
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.ensemble import TEMPERATURE, TOP_TOKENS, Beam
from fairseq_s2sdm.translating.language_tags import LanguageTags, choose_among
from fairseq_s2sdm.translating.practice import Practice
from s2sdm.errors import UserError

RECORD_FILE = "s2sdm-export.json"
# 2 adds directions, and 3 members. A folder has the first version that can describe it.
FORMAT_VERSION, VERSION_WITH_TAGS, PLAINEST_VERSION = 3, 2, 1

ACTIVATIONS = {  # fairseq's names, then CTranslate2's
    "relu": "RELU",
    "gelu": "GELU",
    "gelu_accurate": "GELUTanh",
    "gelu_fast": "GELUTanh",
}
SENTENCES_AT_ONCE = 16  # on a CPU, more no longer fit its caches
# Without VNNI, a CPU adds two products of a byte and a weight in 16 bits. CTranslate2's own
# weights, up to 127, overflow there, which makes the error of a log-probability four times ours.
LARGEST_INT8_WEIGHT = 63
PROBE_SUBWORDS = 8
PROBE_TOLERANCE = 1e-3  # nats a subword, far above the rounding of 32 bits


def is_exported(path: Path | str) -> bool:
    return (Path(path) / RECORD_FILE).is_file()


class ExportedModel:
    """Stands in for an `Ensemble`, as far as translating goes."""

    def __init__(
        self,
        paths: Sequence[Path | str],
        data: DataFolder | Path | str | None = None,
        options: TextOptions | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        folder = Path(next(filter(is_exported, paths)))
        if len(paths) > 1:
            raise UserError(f"{folder} is exported, and CTranslate2 has no ensembles")
        if data is not None:
            raise UserError(f"{folder} holds its own dictionaries: leave out --data")
        usual, tags = read_versioned(folder / RECORD_FILE, FORMAT_VERSION, self._read_record)
        if tags:
            options = choose_among(folder, list(tags), usual, options or TextOptions())
        self.data = DataFolder.open(folder, options)
        direction = self.data.source_lang, self.data.target_lang
        if direction not in (usual, *tags):
            raise UserError(f"{folder} translates {' to '.join(usual)}, not the other way")
        self.tags = LanguageTags(tags.get(direction, ()), (), tuple(tags))
        self._device = torch.device(device or "cpu")
        self._translators = self._load()

    def _load(self) -> list[Any]:
        try:
            return [
                _ctranslate2().Translator(
                    str(folder),
                    self._device.type,
                    device_index=self._device.index or 0,
                    intra_threads=torch.get_num_threads(),
                )
                for folder in _folders_of(self.data.path, self._members)
            ]
        except (RuntimeError, ValueError) as error:
            raise UserError(f"CTranslate2 cannot load {self.data.path} ({error})") from None

    def _read_record(
        self, record: dict[str, Any]
    ) -> tuple[Direction, dict[Direction, tuple[str, ...]]]:
        """The usual direction and, if there are tags, those that open each direction's sources."""

        def direction(own: dict[str, Any]) -> Direction:
            return own["source"]["language"], own["target"]["language"]

        self.lenpen = float(record["length_penalty"])
        self.max_len = float(record["max_len_a"]), int(record["max_len_b"])
        self.longest_source = int(record["longest_source"])
        self.longest_target = int(record["longest_target"])
        self._members = members_in(record)
        listed = dict(record.get("directions", {})).values()
        return direction(record), {direction(own): tuple(own["tags"]) for own in listed}

    def practice(self) -> Practice:
        return Practice.find(self.data.path, self.data)

    def search(self, sources: Sequence[list[str]], beam: int, longest: int) -> list[Beam]:
        """As `Ensemble.search`. If more than a beam have ended, it keeps the best by `lenpen`."""
        at_once = SENTENCES_AT_ONCE if self._device.type == "cpu" else 0
        settings = {"beam_size": beam, "num_hypotheses": beam, "max_batch_size": at_once}
        found = self._pooled(self._translators, sources, longest, self.lenpen, settings)
        distinct = ({tuple(ids): (ids, score) for ids, score in own}.values() for own in found)
        return [
            sorted(own, key=lambda each: -each[1] / len(each[0]) ** self.lenpen)[:beam]
            for own in distinct
        ]

    def sample(
        self, sources: Sequence[list[str]], count: int, longest: int, seed: int
    ) -> list[Beam]:
        """CTranslate2 reads its seed once in each thread, and a new translator has new threads."""
        _ctranslate2().set_random_seed(seed)
        settings = {
            "beam_size": 1,
            "num_hypotheses": math.ceil(count / self._members),
            "sampling_topk": min(TOP_TOKENS, len(self.data.target_dictionary)),
            "sampling_temperature": TEMPERATURE,
        }
        return self._pooled(self._load(), sources, longest, 0.0, settings)

    def token_scores(self, source: list[str], targets: Sequence[list[str]]) -> list[list[float]]:
        """As in fairseq, members average each token's probability."""
        sources = [[*self.tags.source, *source]] * len(targets)
        by_member = [each.score_batch(sources, targets) for each in self._translators]
        return [
            (np.logaddexp.reduce([own.log_probs for own in row]) - math.log(len(row))).tolist()
            for row in zip(*by_member, strict=True)
        ]

    def _pooled(self, members: list[Any], sources: Sequence[list[str]], *how: Any) -> list[Beam]:
        first, *others = (self._translate(each, sources, *how) for each in members)
        if not others:
            return first
        dictionary, pooled = self.data.target_dictionary, []
        for source, *beams in zip(sources, first, *others, strict=True):
            outputs = [tuple(ids) for beam in beams for ids, _ in beam]
            distinct = list(dict.fromkeys(outputs))
            targets = [[dictionary[i] for i in ids if i != dictionary.eos()] for ids in distinct]
            scores = dict(zip(distinct, map(sum, self.token_scores(source, targets)), strict=True))
            pooled.append([(list(ids), scores[ids]) for ids in outputs])
        return pooled

    def _translate(
        self,
        translator: Any,
        sources: Sequence[list[str]],
        longest: int,
        lenpen: float,
        settings: dict[str, Any],
    ) -> list[Beam]:
        id_of = self.data.target_dictionary.indices.__getitem__
        results = translator.translate_batch(
            [[*self.tags.source, *source] for source in sources],
            length_penalty=lenpen,
            max_decoding_length=min(longest, self.longest_target),
            return_scores=True,
            return_end_token=True,
            **settings,
        )
        return [
            [
                (list(map(id_of, subwords)), penalised * len(subwords) ** lenpen)
                for subwords, penalised in zip(result.hypotheses, result.scores, strict=True)
            ]
            for result in results
        ]


def _folders_of(folder: Path, members: int) -> list[Path]:
    return [folder, *(folder / f"member-{number}" for number in range(2, members + 1))]


def write_ctranslate2(members: Sequence[Checkpoint], folder: Path, *, int8: bool = False) -> None:
    """Into an empty folder. CTranslate2's own converter would load the checkpoint unguarded."""
    _ctranslate2()
    for member, own in zip(members, _folders_of(folder, len(members)), strict=True):
        own.mkdir(exist_ok=True)
        model = _write_member(member, own, int8=int8)
    members[0].save_companions(folder)
    record = _record(members[0], model)
    if len(members) > 1:
        record |= {"format_version": FORMAT_VERSION, "members": len(members)}
    write_json(folder / RECORD_FILE, record)


def _write_member(checkpoint: Checkpoint, folder: Path, *, int8: bool) -> TransformerModelBase:
    data, model = checkpoint.data, checkpoint.model()
    if isinstance(model, PretrainedModel):
        raise UserError(f"{checkpoint.path} has a Hugging Face parent: use --to transformers")
    if not isinstance(model, TransformerModelBase):
        raise UserError(
            f"{checkpoint.path} holds the architecture {type(model).__name__}, and only a "
            "Transformer goes to CTranslate2. s2sdm translate takes it as it is."
        )
    if checkpoint.tags.target:
        raise UserError(f"{checkpoint.path} has tags on its targets, and export takes none there")
    data.source_pipeline.encode("a")  # without the subword model, this says how to name it
    try:
        _write_transformer(model, data, folder)
        agrees = _gives_same_probabilities(model, data, folder)
    except (AttributeError, KeyError, RuntimeError, ValueError):  # a part is missing or misshapen
        agrees = False
    if not agrees:
        raise UserError(
            f"CTranslate2 cannot reproduce the Transformer in {checkpoint.path}. It lacks options "
            "such as --adaptive-softmax-cutoff, --cross-self-attention and --scale-attn, and the "
            "layers of plugins. s2sdm translate takes the model as it is."
        )
    if int8:
        _write_transformer(model, data, folder, int8=True)
    return model


def _record(checkpoint: Checkpoint, model: TransformerModelBase) -> dict[str, Any]:
    limits = zip(model.max_positions(), checkpoint.task().max_positions(), strict=True)
    longest_source, longest_target = (min(both) - 1 for both in limits)  # less the end mark
    record = {
        "format_version": PLAINEST_VERSION,
        "max_len_a": checkpoint.max_len[0],
        "max_len_b": checkpoint.max_len[1],
        "longest_source": longest_source - len(checkpoint.tags.source),
        "longest_target": longest_target,
        **_rules_of(checkpoint),
    }
    if not checkpoint.tags.directions:
        return record
    directions = {each.data.direction: _rules_of(each) for each in checkpoint.in_each_direction()}
    return record | {"format_version": VERSION_WITH_TAGS, "directions": directions}


def _rules_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """What differs from one direction to another."""
    data = checkpoint.data
    rules: dict[str, Any] = {
        "length_penalty": checkpoint.lenpen,
        "source": data.source_pipeline.portable_rules(),
        "target": data.target_pipeline.portable_rules(),
    }
    if not checkpoint.tags.directions:
        return rules
    if (own := Practice.find(checkpoint.path.parent, data).lenpen) is not None:
        rules["length_penalty"] = own
    return rules | {"tags": checkpoint.tags.source}


@torch.no_grad()
def _write_transformer(
    model: TransformerModelBase, data: DataFolder, folder: Path, *, int8: bool = False
) -> None:
    from ctranslate2 import specs
    from ctranslate2.converters.fairseq import set_transformer_decoder, set_transformer_encoder

    def shape(stack: Any) -> dict[str, Any]:
        return {
            "num_layers": len(stack.layers),
            "num_heads": stack.layers[0].self_attn.num_heads,
            "pre_norm": stack.layers[0].normalize_before,
            "no_final_norm": stack.layer_norm is None,
            "activation": specs.Activation[ACTIVATIONS[stack.cfg.activation_fn]],
            "layernorm_embedding": stack.layernorm_embedding is not None,
        }

    model.requires_grad_(False)
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(**shape(model.encoder)),
        specs.TransformerDecoderSpec(**shape(model.decoder)),
    )
    set_transformer_encoder(spec.encoder, model.encoder)
    set_transformer_decoder(spec.decoder, model.decoder)
    spec.register_source_vocabulary(data.source_dictionary.symbols)
    spec.register_target_vocabulary(data.target_dictionary.symbols)
    # fairseq ends each source with the end mark, and starts each target with it.
    spec.config.add_source_eos, spec.config.decoder_start_token = True, spec.config.eos_token
    if int8:
        specs.model_spec.visit_spec(spec, _quantise)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))


def _quantise(layer: Any, name: str, weight: Any) -> None:
    """Each row of a matrix has its own scale."""
    if name.endswith("/weight"):
        layer.weight_scale = LARGEST_INT8_WEIGHT / np.abs(weight).max(axis=1).clip(min=1e-6)
        layer.weight = np.rint(weight * layer.weight_scale[:, None]).astype(np.int8)


@torch.no_grad()
def _gives_same_probabilities(model: TransformerModelBase, data: DataFolder, folder: Path) -> bool:
    """On one pair. fairseq has many options, and a layer left out would otherwise go unnoticed."""
    dictionaries = data.source_dictionary, data.target_dictionary
    length = min(PROBE_SUBWORDS, min(model.max_positions()) - 1)
    pair = [each.symbols[each.nspecial :][:length] for each in dictionaries]
    source, target = (
        torch.tensor([[*map(each.index, subwords), each.eos()]])
        for each, subwords in zip(dictionaries, pair, strict=True)
    )
    output = model(source, torch.tensor([source.size(1)]), target.roll(1, dims=1))
    expected = model.get_normalized_probs(output, log_probs=True).gather(2, target.unsqueeze(2))
    (found,) = _ctranslate2().Translator(str(folder)).score_batch([pair[0]], [pair[1]])
    return torch.allclose(torch.tensor(found.log_probs), expected.flatten(), atol=PROBE_TOLERANCE)


def _ctranslate2() -> ModuleType:
    try:
        import ctranslate2
    except ImportError:
        raise UserError(
            'this needs CTranslate2: pip install "fairseq-s2sdm[ctranslate2]"'
        ) from None
    return ctranslate2
