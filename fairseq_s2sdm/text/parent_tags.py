"""The tags that tell a pretrained parent its languages, and where its tokeniser puts them."""

import re
from collections.abc import Iterable
from typing import Any

from fairseq_s2sdm.text.languages import closest_code

TAG_TOKEN = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}|__[^\W_]\w*__|>>\w+<<", re.A)
# Marian's and MADLAD's name the target language, and are written at the start of the source.
WRITTEN_TAG = re.compile(r">>\w+<<|<2[a-z][\w-]*>", re.A)
SOURCE, TARGET = -1, -2  # among tokens' ids, these stand for the two languages' tags


def token_of(symbol: str) -> str | None:
    """The parent's token, if a dictionary's symbol is a tag."""
    if symbol.startswith("<lang:"):
        return symbol[len("<lang:") : -1]
    return symbol if WRITTEN_TAG.fullmatch(symbol) else None


def code_in(token: str) -> str:
    return token.removeprefix("<2").strip("<>_")


def is_written(symbol: str) -> bool:
    return bool(WRITTEN_TAG.fullmatch(token_of(symbol) or ""))


def tag_of(language: str, symbols: Iterable[str]) -> str | None:
    """The symbol of `eng_Latn` for `en`, and of `zho_Hant` for `zh-TW`."""
    tags = {code_in(token): symbol for symbol in symbols if (token := token_of(symbol))}
    code = closest_code(language, tags)
    return tags[code] if code else None


def tags_both_sides(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "src_lang")


def written_tag(tokenizer: Any) -> str | None:
    """One of them, if the parent has any. Marian has none for a single target language."""
    return min(filter(WRITTEN_TAG.fullmatch, tokenizer.get_vocab()), default=None)


def missing_tags(tokenizer: Any, symbols: Iterable[str], source: str, target: str) -> list[str]:
    """New tokens for the languages that the parent must be told, and has no tag for."""
    if tags_both_sides(tokenizer):
        layout, told = "__{}__", [source, target]
    elif known := written_tag(tokenizer):
        layout, told = known.replace(code_in(known), "{}"), [target]
    else:
        return []
    return [layout.format(language) for language in told if not tag_of(language, symbols)]


def opening(tokenizer: Any, tag: str) -> list[str]:
    """The tokens of a line that begins with a written tag, up to it. MADLAD has a space first."""
    tokens = tokenizer.tokenize(f"{tag} a")
    known = tag in tokens and tokenizer.convert_tokens_to_ids(tag) != tokenizer.unk_token_id
    return tokens[: tokens.index(tag) + 1] if known else []


def empty_pair(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The ids of a source and of a target's labels that have no text, as the tokeniser has them."""
    if tags_both_sides(tokenizer):
        tokenizer.tgt_lang = tokenizer.src_lang
    pair, end = tokenizer("", text_target=""), tokenizer.eos_token_id
    source, labels = pair["input_ids"], pair["labels"]
    if tags_both_sides(tokenizer):
        source = [end if token == end else SOURCE for token in source]
        labels = [end if token == end else TARGET for token in labels]
    elif tag := written_tag(tokenizer):
        source = [*tokenizer.convert_tokens_to_ids(opening(tokenizer, tag)[:-1]), TARGET, *source]
    return source, labels
