"""What `s2sdm train` tells its user at the end: the choices, the scores, some real translations,
and what such a model is good for."""

from collections.abc import Iterator

import numpy as np

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.metrics.wholeness import described
from fairseq_s2sdm.training.datasets.base import HEADINGS
from fairseq_s2sdm.training.datasets.text import TextDataset
from fairseq_s2sdm.training.decoding import translations_file
from fairseq_s2sdm.training.finished import FinishedRun

# Of the sentences in order of their chrF++, so that the examples flatter nothing.
EXAMPLES = {"A poor one": 0.1, "A middling one": 0.5, "A good one": 0.9}
LEAST_LEAD = 3  # chrF++ over the untranslated source
USES = {  # from this chrF++ up
    60: "gives drafts that need light correction. Have a speaker check whatever is published",
    45: "gives the gist of most sentences, and drafts that a speaker must correct",
    30: "gets the topic and some phrases, but few whole sentences. Use it only as a prompt for a "
    "translator who reads the source",
    0: "gets names, numbers and some words, but seldom the meaning. Do not rely on it, or hand its "
    "output to a reader: it needs more pairs",
}


def account_of(finished: FinishedRun, direction: str = "") -> str:
    """A `direction` is named in each line of scores."""
    dataset, choice = finished.run.dataset, finished.choice
    of = f" for {direction}" * bool(direction)
    lines = [
        f"Kept the checkpoint of update {choice.updates[-1]:,} of {finished.updates:,}, with"
        f" {choice.as_search} and a validation {dataset.measure.name} of"
        f" {choice.valid[dataset.measure.key]:.2f}{of}."
    ]
    if finished.chosen_in_warm_up:
        lines.append(
            "That is from before the method's own loss began, so the model is one of maximum"
            " likelihood."
        )
    if finished.run.tested:
        signatures = dataset.signatures(dataset.folder.all_references("test"))
        for key in filter(finished.test.__contains__, HEADINGS):
            signature = f" ({signatures[key]})" if key in signatures else ""
            lines.append(f"Test {HEADINGS[key]} {finished.test[key]:.2f}{of}{signature}")
    if isinstance(dataset, TextDataset):
        lines += _reading(finished, dataset)
    return "\n".join(lines)


def use_of(chrf: float, untranslated: float) -> str:
    if chrf < untranslated + LEAST_LEAD:
        return "This model is hardly better than leaving the text untranslated. Do not use it."
    use = next(use for least, use in USES.items() if chrf >= least)
    return f"On text like that, a model with such a score {use}."


def _reading(finished: FinishedRun, dataset: TextDataset) -> Iterator[str]:
    """Of the test set, or else of the validation set."""
    split = "test" if finished.run.tested else "valid"
    lines = list(file_lines(translations_file(finished.run.folder, split)))
    sources, outputs, references = dataset.scored_rows(lines, split)
    chrf, whole = dataset.metrics["chrf++"], dataset.wholeness(lines, split)
    yield from (f"{heading}: {cell}" for heading, cell in described(whole).items())
    statistics = chrf.statistics(outputs, references)
    order = np.argsort([chrf.score(row[None]) for row in statistics], kind="stable")
    yield f"\nTranslations from the {'test' if split == 'test' else 'validation'} set"
    for name, quantile in EXAMPLES.items():
        row = order[int(quantile * len(order))]
        yield f"{name}\n  Source:     {sources[row]}"
        yield f"  Model:      {outputs[row]}\n  Reference:  {references[row][0]}"
    yield f"\n{use_of(chrf.score(statistics), whole['untranslated_chrf++'])}\n"
