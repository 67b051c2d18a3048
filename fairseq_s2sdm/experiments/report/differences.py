"""The test sentences on which a method and the baseline differ most."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairseq_s2sdm.experiments.planning.methods import BASELINE
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.scoring import chrf_metric

SHOWN_EACH_WAY = 3


@dataclass(frozen=True)
class Difference:
    line: int  # from 1
    source: str
    reference: str
    translation: str
    baseline_translation: str
    chrf: float
    baseline_chrf: float

    @property
    def gain(self) -> float:
        return self.chrf - self.baseline_chrf


@dataclass(frozen=True)
class Contrast:
    method: str
    seed: int
    changed: int  # sentences whose translations are not the same
    better: list[Difference]
    worse: list[Difference]


def contrasts(methods: Sequence[ScoredMethod], data: DataFolder) -> list[Contrast]:
    """By chrF, which unlike BLEU means something for one sentence."""
    if methods[0].name != BASELINE:
        return []
    baselines = {scored.run.seed: scored.translations for scored in methods[0].runs}
    sources, all_references = data.sources("test"), data.all_references("test")
    chrf, found = chrf_metric(data), []
    for method in methods[1:]:
        scored = next((scored for scored in method.runs if scored.run.seed in baselines), None)
        if scored is None:
            continue
        rows = zip(
            sources, all_references, scored.translations, baselines[scored.run.seed], strict=True
        )
        differences = []
        for line, (source, references, *outputs) in enumerate(rows, 1):
            ours, theirs = outputs
            if ours != theirs:
                a, b = (chrf.sentence_score(text, references).score for text in outputs)
                differences.append(Difference(line, source, references[0], ours, theirs, a, b))
        differences.sort(key=lambda difference: -abs(difference.gain))
        better = [d for d in differences if d.gain > 0][:SHOWN_EACH_WAY]
        worse = [d for d in differences if d.gain < 0][:SHOWN_EACH_WAY]
        found.append(Contrast(method.name, scored.run.seed, len(differences), better, worse))
    return found
