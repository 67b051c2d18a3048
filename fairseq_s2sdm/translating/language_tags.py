"""A model that reads tags of languages, as a translator for one of its directions."""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.data.multilingual.multilingual_utils import augment_dictionary, get_lang_tok

from fairseq_s2sdm.text.directions import (
    Direction,
    languages_in,
    parse_directions,
    spelt,
    tag_for,
    with_tags,
)
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import folder_code
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.translating.checkpoint_file import task_setting
from s2sdm.errors import UserError

MULTILINGUAL_TASKS = ("s2sdm_multilingual", "translation_multi_simple_epoch")  # ours, and stock
# These frame a sentence in other ways, or keep the languages in a file that a model folder lacks.
UNSUPPORTED = (
    *("--lang-tok-replacing-bos-eos", "--enable-lang-ids", "--extra-data", "--lang-dict"),
    *("--fixed-dictionary", "--source-dict", "--target-dict"),
)


@dataclass(frozen=True)
class LanguageTags:
    """The symbols that each side of a sentence starts with. A model of one pair has none."""

    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    directions: tuple[Direction, ...] = ()  # all that the model translates

    @property
    def languages(self) -> list[str]:
        return languages_in(self.directions)


def directions_of(task: Any) -> list[Direction]:
    """From a checkpoint's settings. fairseq's multilingual task keeps a list, and ours the flag."""
    if task_setting(task, "_name") not in ("s2sdm_translation", *MULTILINGUAL_TASKS):
        return []
    pairs = task_setting(task, "lang_pairs") or ""
    return parse_directions(pairs if isinstance(pairs, str) else ",".join(pairs))


def choose_among(
    model: Path, directions: Sequence[Direction], usual: Direction, options: TextOptions
) -> TextOptions:
    """The `usual` direction if the languages that `options` names allow it, or else the first."""
    source, target = (c and folder_code(c) for c in (options.source_lang, options.target_lang))
    for each in sorted(directions, key=lambda direction: direction != usual):
        if source in (None, each[0]) and target in (None, each[1]):
            return dataclasses.replace(options, source_lang=each[0], target_lang=each[1])
    raise _lacks_direction(model, directions)


def with_language_tags(file: Path, task: Any, data: DataFolder) -> tuple[DataFolder, LanguageTags]:
    """`task` has the settings as they were saved. It added the tags to its dictionaries."""
    directions = tuple(directions_of(task))
    if (data.source_lang, data.target_lang) not in directions:
        raise _lacks_direction(file, directions)
    if task_setting(task, "_name") not in MULTILINGUAL_TASKS:
        tags = LanguageTags((tag_for(data.target_lang),), (), directions)
        return with_tags(data, directions), tags
    for flag in UNSUPPORTED:
        if task_setting(task, flag[2:].replace("-", "_")):
            raise UserError(f"{file} was trained with {flag}: decode it with fairseq-generate")
    style, languages = task.lang_tok_style, task.langs or languages_in(directions)
    source, target = copy.deepcopy((data.source_dictionary, data.target_dictionary))
    for dictionary in (source, target):
        augment_dictionary(dictionary, languages, style, task.langtoks_specs)
    named = {"src": data.source_lang, "tgt": data.target_lang}
    source_tag, target_tag = (
        (get_lang_tok(named[side], style),) if side else () for side in task.langtoks["main"]
    )
    tagged = dataclasses.replace(data, source_dictionary=source, target_dictionary=target)
    return tagged, LanguageTags(source_tag, target_tag, directions)


def _lacks_direction(model: Path, directions: Sequence[Direction]) -> UserError:
    names = spelt(directions).replace(",", ", ")
    return UserError(f"{model} translates {names}: choose with --source-lang and --target-lang")
