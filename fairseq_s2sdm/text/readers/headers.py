"""Telling which cells of a header row name the two languages."""

import re
from collections.abc import Sequence

from fairseq_s2sdm.text.languages import SHORT_CODES, base_language, moses_codes

ROLES = ({"source", "src", "original"}, {"target", "tgt", "trg", "translation"})
FILLERS = {"text", "sentence", "sentences", "segment", "language", "lang"}
NO_MATCH, NATIVE_NAME, ROLE, LANGUAGE, CODE = range(5)  # ever better


def named_columns(cells: Sequence[str], languages: Sequence[str], *, is_top: bool) -> list[int]:
    """The source's and the target's column, or nothing if this row does not name them.

    The top row of a table is likely to be its header, so weaker signs count there.
    """
    found, ranks = [], []
    for language, roles in zip(languages, ROLES, strict=True):
        matches = [_match(cell, language, roles) for cell in cells]
        ranks.append(best := max(matches))
        found.append([column for column, match in enumerate(matches) if best and match == best])
    filled = {column for column, cell in enumerate(cells) if cell}
    if is_top and len(filled) == 2:
        for side, other in ((0, 1), (1, 0)):
            if ranks[side] > max(ranks[other], NATIVE_NAME) and len(found[side]) == 1:
                found[other] = list(filled - set(found[side]))
    columns = [*found[0], *found[1]]
    is_sure = is_top or min(ranks) > NATIVE_NAME
    return columns if is_sure and all(found) and len(columns) == len(set(columns)) == 2 else []


def names_another_language(cell: str, language: str) -> bool:
    named = base_language(cell)
    is_known = named in SHORT_CODES.values() or named in moses_codes()
    return is_known and named != base_language(language)


def _match(cell: str, language: str, roles: set[str]) -> int:
    if cell.lower().replace("-", "_") == language.lower().replace("-", "_"):
        return CODE
    if cell.endswith((".", "!", "?")):  # a sentence, such as "English."
        return NO_MATCH
    words = [word for word in re.findall(r"[^\W_]+", cell) if word.lower() not in FILLERS]
    names = [word for word in words if word.lower() not in ROLES[0] | ROLES[1]]
    if not names:
        return ROLE if words and words[0].lower() in roles else NO_MATCH
    base = base_language(language)
    same = [base_language(name) == base for name in names]
    # As in "German", "text_de", "en-US" and "Chinese (Simplified)", but not "en route".
    if same[0] and (all(same) or re.search(r"\(.*\)$|[-_ ][A-Z]{2}$|_[A-Z]\w{3}$", cell)):
        return LANGUAGE
    if len(names) > 1:
        return LANGUAGE if same[-1] and cell.endswith(")") else NO_MATCH
    # Many names start with their code: Deutsch, Englisch, Français, Yoruba.
    return NATIVE_NAME if names[0].lower().startswith(base) else NO_MATCH
