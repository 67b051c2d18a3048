"""A model of a multilingual task, as a translator for one of its directions."""

import copy
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.data.multilingual.multilingual_utils import augment_dictionary, get_lang_tok

from fairseq_s2sdm.text.folder import DataFolder
from s2sdm.errors import UserError

MULTILINGUAL_TASKS = ("s2sdm_multilingual", "translation_multi_simple_epoch")  # ours, and stock
# These frame a sentence in other ways, or keep the languages in a file that a model folder lacks.
UNSUPPORTED = (
    *("--lang-tok-replacing-bos-eos", "--enable-lang-ids", "--extra-data", "--lang-dict"),
    *("--fixed-dictionary", "--source-dict", "--target-dict"),
)


@dataclass(frozen=True)
class LanguageTags:
    """The symbols that each side of a sentence starts with. A model of one direction has none."""

    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()  # all that the model reads or writes
    directions: tuple[str, ...] = ()  # as de-en


def with_language_tags(
    file: Path, task: dict[str, Any], data: DataFolder
) -> tuple[DataFolder, LanguageTags]:
    """`task` has the settings as they were saved. fairseq adds the tags to the dictionaries."""
    for flag in UNSUPPORTED:
        if task.get(flag[2:].replace("-", "_")):
            raise UserError(f"{file} was trained with {flag}: decode it with fairseq-generate")
    if f"{data.source_lang}-{data.target_lang}" not in task["lang_pairs"]:
        raise UserError(
            f"{file} translates {', '.join(task['lang_pairs'])}: "
            "choose with --source-lang and --target-lang"
        )
    languages = sorted({code for pair in task["lang_pairs"] for code in pair.split("-")})
    style, specs = task["lang_tok_style"], task["langtoks_specs"]
    source, target = copy.deepcopy((data.source_dictionary, data.target_dictionary))
    for dictionary in (source, target):
        augment_dictionary(dictionary, task["langs"] or languages, style, specs)
    named = {"src": data.source_lang, "tgt": data.target_lang}
    source_tag, target_tag = (
        (get_lang_tok(named[side], style),) if side else () for side in task["langtoks"]["main"]
    )
    tagged = dataclasses.replace(data, source_dictionary=source, target_dictionary=target)
    return tagged, LanguageTags(source_tag, target_tag, tuple(languages), tuple(task["lang_pairs"]))
