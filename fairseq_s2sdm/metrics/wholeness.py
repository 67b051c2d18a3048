"""What a score hides: whether translations keep their numbers and names, loop, or are padded."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from fairseq_s2sdm.metrics.translation import Metric, References
from fairseq_s2sdm.text.literals import WORD, capitalised_words, numbers_in
from fairseq_s2sdm.text.loops import Repetition, loops

Wholeness = dict[str, float]


def length_ratio(outputs: Sequence[str], references: References) -> float:
    """In characters other than spaces, which chrF counts, against the references' mean."""
    written, expected = 0, 0.0
    for output, own in zip(outputs, references, strict=True):
        written += len("".join(output.split()))
        expected += len("".join("".join(own).split())) / len(own)
    return written / max(expected, 1)


def wholeness(
    sources: Sequence[str], outputs: Sequence[str], references: References, chrf: Metric
) -> Wholeness:
    """A number or a name counts where the source and a reference share it.

    A name is any capitalised word, and is kept whatever its case.
    """
    counts = Counter[str]()
    for source, output, own in zip(sources, outputs, references, strict=True):
        numbers, written = set(numbers_in(source)), set(numbers_in(output))
        theirs = _in_any(numbers_in, own)
        names = set(capitalised_words(source)) & _in_any(capitalised_words, own)
        words = set(WORD.findall(output.casefold()))
        counts.update(
            numbers=len(numbers & theirs),
            numbers_kept=len(numbers & theirs & written),
            lines_with_invented_numbers=bool(written - numbers - theirs),
            names=len(names),
            names_kept=sum(name.casefold() in words for name in names),
            lines_that_loop=loops(output, Repetition.of(source)),
        )
    return {
        "lines": len(sources),
        **{key: int(count) for key, count in counts.items()},
        "length_ratio": length_ratio(outputs, references),
        "untranslated_chrf++": chrf.corpus_score(sources, references),
    }


def described(found: Mapping[str, float]) -> dict[str, str]:
    """Under headings, for a reader. The counts may be means over several runs."""

    def share(part: str, whole: str) -> str:
        percent = f" ({found[part] / found[whole]:.0%})" if found[whole] else ""
        return f"{found[part]:,.0f} of {found[whole]:,.0f}{percent}"

    ratio = {"Length ratio": f"{found['length_ratio']:.2f}"}
    if "lines" not in found:  # the rest need the sources
        return ratio
    return {
        "Numbers kept": share("numbers_kept", "numbers"),
        "Lines that invent a number": share("lines_with_invented_numbers", "lines"),
        "Names kept": share("names_kept", "names"),
        "Lines that loop": share("lines_that_loop", "lines"),
        **ratio,
        "chrF++ of the untranslated source": f"{found['untranslated_chrf++']:.2f}",
    }


def _in_any(find: Callable[[str], list[str]], texts: Sequence[str]) -> set[str]:
    return {each for text in texts for each in find(text)}
