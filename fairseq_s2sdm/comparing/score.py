"""Chooses each method's settings on validation, and says what a reader should beware of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from fairseq_s2sdm.comparing.plan import Plan
from fairseq_s2sdm.training.finished import FinishedRun, read_run
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.training.methods import Method

FEW_SENTENCES = 200
STILL_RISING = 0.5  # points gained at the last validation
BROKEN_DOWN = 0.8  # the last validation score, as a share of the best


@dataclass(frozen=True)
class Candidate:
    """A point on a method's grid."""

    settings: Flags
    runs: list[FinishedRun]

    @property
    def valid_score(self) -> float:
        return fmean(one.choice.valid[one.run.dataset.measure.key] for one in self.runs)


@dataclass(frozen=True)
class ScoredMethod:
    method: Method
    candidates: list[Candidate]  # best first

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def runs(self) -> list[FinishedRun]:
        """Those of the chosen settings, which alone are scored on the test set."""
        return self.candidates[0].runs


def score_methods(plan: Plan) -> list[ScoredMethod]:
    """Those that have a finished run."""
    finished = [read_run(run) for run in plan.runs if run.status == "finished"]
    scored = []
    for method in plan.methods:
        own = [one for one in finished if one.run.method == method.name]
        candidates = [
            Candidate(settings, runs)
            for settings in method.grid
            if (runs := [one for one in own if one.run.settings == settings])
        ]
        # A setting that failed on some seeds must not win by the luck of the others.
        candidates.sort(key=lambda candidate: (-len(candidate.runs), -candidate.valid_score))
        if candidates:
            scored.append(ScoredMethod(method, candidates))
    return scored


def cautions(plan: Plan, methods: Sequence[ScoredMethod]) -> Iterator[str]:
    """What a reader should know before trusting a comparison's figures."""
    measure, runs = plan.dataset.measure, [run for method in methods for run in method.runs]
    if missing := sum(run.status != "finished" for run in plan.runs):
        yield f"{missing} of {len(plan.runs)} runs have not finished, and are left out."
    if not methods:
        return
    if any(len(method.runs) == 1 for method in methods):
        yield (
            "A single seed cannot tell a better method from a luckier run. Use --seeds 3 or more."
        )
    if all(run.test[measure.key] < measure.useless for run in runs):
        yield (
            f"Every model is below {measure.useless} {measure.name}, too little for the ranking"
            " to mean much. Train for longer, or on more data."
        )
    if (size := len(runs[0].translations)) < FEW_SENTENCES:
        yield f"The test set has only {size} {measure.items}, so only a large gap can show."
    if names := [m.name for m in methods if any(run.chosen_in_warm_up for run in m.runs)]:
        yield (
            f"For {', '.join(names)}, validation chose a checkpoint from before the method's own"
            " loss began in at least one run, so that score is one of maximum likelihood. Either"
            " the method did not help there, or it had too few updates."
        )
    if names := [method.name for method in methods if all(map(_still_rising, method.runs))]:
        yield (
            f"Validation {measure.name} was still rising when training ended for"
            f" {', '.join(names)}. A larger --max-update could change the order."
        )
    if names := [method.name for method in methods if any(map(_broke_down, method.runs))]:
        yield (
            f"For {', '.join(names)}, validation {measure.name} ended far below its best in at"
            " least one run, and the score is that of the earlier checkpoint. Try a weaker setting"
            " of the method, or less dropout."
        )
    if empty := max(run.translations.count("") for run in runs):
        yield f"Up to {empty} test {measure.outputs} of a run are empty, and are scored so."
    for method in methods:
        for warning in dict.fromkeys(warning for run in method.runs for warning in run.warnings):
            yield f"The training of {method.name} warned: {warning}"


def _broke_down(finished: FinishedRun) -> bool:
    scores = finished.validations
    best = max(scores, default=0)
    return best >= finished.run.dataset.measure.useless and scores[-1] < BROKEN_DOWN * best


def _still_rising(finished: FinishedRun) -> bool:
    scores = finished.validations
    return len(scores) > 1 and scores[-1] >= max(scores[:-1]) + STILL_RISING
