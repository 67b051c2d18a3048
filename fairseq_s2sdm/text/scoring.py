"""sacreBLEU's metrics, set up for a data folder."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import CHINESE, WRITTEN_WITHOUT_SPACES

GROUPS = 5

References = Sequence[Sequence[str]]  # one or more for each sentence


def bleu_metric(data: DataFolder) -> BLEU:
    """For `data.all_references` and the output of `data.target_pipeline.decode`."""
    pipeline = data.target_pipeline
    if pipeline.settings.tokenizer == "space":
        tokenizer = "none"
    elif pipeline.language in CHINESE:
        tokenizer = "zh"
    elif pipeline.language in WRITTEN_WITHOUT_SPACES:
        tokenizer = "char"  # sacreBLEU's choice for Japanese needs MeCab and its dictionary
    else:
        tokenizer = "13a"
    return BLEU(tokenize=tokenizer, lowercase=data.lowercased, force=True)


def chrf_metric(data: DataFolder) -> CHRF:
    return CHRF(lowercase=data.lowercased)


def corpus_score(metric: BLEU | CHRF, hypotheses: Sequence[str], references: References) -> Any:
    """sacreBLEU takes a list for each reference, with None where a sentence has fewer."""
    return metric.corpus_score(hypotheses, list(zip_longest(*references)))


def sentence_statistics(
    metric: BLEU, hypotheses: Sequence[str], references: References
) -> np.ndarray:
    """A row a sentence: its length, its nearest reference's, n-gram matches, n-gram totals."""
    scores = (
        corpus_score(metric, [hypothesis], [own])
        for hypothesis, own in zip(hypotheses, references, strict=True)
    )
    return np.array([[one.sys_len, one.ref_len, *one.counts, *one.totals] for one in scores])


def bleu_of(metric: BLEU, statistics: np.ndarray) -> float:
    length, reference_length, *ngrams = statistics.sum(axis=0).tolist()
    order = metric.max_ngram_order
    return metric.compute_bleu(
        ngrams[:order], ngrams[order:], length, reference_length, metric.smooth_method
    ).score


def groups_by(values: np.ndarray) -> dict[str, np.ndarray]:
    """Masks of about equally many sentences, each under the span of its values."""
    limits = np.quantile(values, np.arange(1, GROUPS) / GROUPS, method="lower")
    group_of, groups = np.searchsorted(limits, values), {}
    for group in np.unique(group_of):
        lowest, highest = (own := values[group_of == group]).min(), own.max()
        groups[f"{lowest}{f'–{highest}' if highest > lowest else ''}"] = group_of == group
    return groups
