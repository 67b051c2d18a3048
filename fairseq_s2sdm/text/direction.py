"""Which way a data folder is to be read."""

from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.languages import folder_code
from fairseq_s2sdm.text.options import TextOptions
from fairseq_s2sdm.text.settings import FolderSettings


def choose_direction(
    path: Path, recorded: FolderSettings | None, options: TextOptions
) -> tuple[str, str]:
    source, target = (c and folder_code(c) for c in (options.source_lang, options.target_lang))
    if source and target:
        return source, target
    pairs = (
        [(recorded.source.language, recorded.target.language)]
        if recorded
        else _language_pairs(path)
    )
    if not pairs and any(path.glob("dict.*.txt")):
        raise UserError(f"{path} holds dictionaries alone: add --source-lang and --target-lang")
    if not pairs:
        raise UserError(f"{path} holds no binarised data. Make it with `s2sdm prepare`.")
    for candidates in (pairs, [(second, first) for first, second in pairs]):
        fitting = [(s, t) for s, t in candidates if source in (None, s) and target in (None, t)]
        if len(fitting) == 1:
            return fitting[0]
    names = ", ".join("-".join(pair) for pair in pairs)
    raise UserError(f"{path} holds {names}: choose with --source-lang and --target-lang")


def _language_pairs(folder: Path) -> list[tuple[str, str]]:
    """The directions that the names of the files show, as in train.de-en.de.idx."""
    names = (path.name.split(".") for path in folder.iterdir())
    pairs = {
        (pair[0], pair[1])
        for parts in names
        if len(parts) >= 3 and len(pair := parts[1].split("-")) == 2 and parts[2] in pair
    }
    return sorted(pairs)
