"""Reading sentence pairs from a user's files."""

from pathlib import Path

from fairseq_s2sdm.data.text import read_lines
from fairseq_s2sdm.errors import UserError

Pair = tuple[str, str]


def read_prefix(prefix: Path, source_lang: str, target_lang: str) -> list[Pair]:
    """PREFIX.de and PREFIX.en, each plain or gzipped."""
    source_file, target_file = _side_file(prefix, source_lang), _side_file(prefix, target_lang)
    sources, targets = read_lines(source_file), read_lines(target_file)
    if len(sources) != len(targets):
        raise UserError(
            f"the sides must be equally long, but {source_file} has {len(sources)} lines "
            f"and {target_file} has {len(targets)}"
        )
    return list(zip(sources, targets, strict=True))


def _side_file(prefix: Path, language: str) -> Path:
    for name in (f"{prefix}.{language}", f"{prefix}.{language}.gz"):
        if Path(name).is_file():
            return Path(name)
    raise UserError(f"there is no file {prefix}.{language} or {prefix}.{language}.gz")
