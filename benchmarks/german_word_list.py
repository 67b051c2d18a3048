"""Writes dictionary.tsv for Multi30k: common German words, with senses from the Ding dictionary.

    python benchmarks/german_word_list.py /usr/share/trans/de-en CORPORA/multi30k

What is common is counted in the training sentences beyond the suite's 5,000 pairs, in each language
alone. So the list suits the subject, but knows neither those pairs' alignment nor the test set.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

from more_data import MULTI30K, words_of

from fairseq_s2sdm.files import file_lines, write_lines
from fairseq_s2sdm.text.senses import NOTE, senses

HEADWORDS, SENSES = 4_000, 2


def counts_in(text: Path) -> Counter[str]:
    unused = islice(file_lines(text), MULTI30K.kept["train"].stop, None)
    return Counter(word for line in unused for word in words_of(line).split())


def pairs_in(ding: Path) -> Iterator[tuple[str, str]]:
    """A line has its two languages on either side of `::`, and a word's forms between bars."""
    for line in file_lines(ding, any_size=True):
        german, _, english = line.lower().partition(" :: ")
        if not line.startswith("#"):
            for form in zip(german.split(" | "), english.split(" | "), strict=False):
                # Here the words between semicolons are synonyms, so each fits each translation.
                for entry in product(*(NOTE.sub("", side).split(";") for side in form)):
                    for word, meaning in senses((entry[0], entry[1])):
                        yield word, meaning.removeprefix("to ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ding", type=Path)
    parser.add_argument("multi30k", type=Path)
    args = parser.parse_args()
    german, english = (counts_in(args.multi30k / f"train.{name}.gz") for name in ("de", "en"))
    meanings = defaultdict(set)
    for word, meaning in pairs_in(args.ding):
        if word in german and meaning in english:
            meanings[word].add(meaning)
    lines = ["de\ten"]
    for word in sorted(meanings, key=lambda word: (-german[word], word))[:HEADWORDS]:
        commonest = sorted(meanings[word], key=lambda meaning: (-english[meaning], meaning))
        lines += [f"{word}\t{meaning}" for meaning in commonest[:SENSES]]
    write_lines(args.multi30k / "dictionary.tsv", lines)


if __name__ == "__main__":
    main()
