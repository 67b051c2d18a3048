"""What a reader should know before trusting a comparison's figures."""

from collections.abc import Iterator, Sequence

from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.experiments.planning.plan import Plan
from fairseq_s2sdm.experiments.running.history import Record
from fairseq_s2sdm.experiments.scoring.measures import Measure
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod, ScoredRun

USELESS_SCORE = 5
FEW_SENTENCES = 200
STILL_RISING = 0.5  # points gained at the last validation
BROKEN_DOWN = 0.8  # the last validation score, as a share of the best


def cautions(plan: Plan, methods: Sequence[ScoredMethod], measure: Measure) -> Iterator[str]:
    if missing := sum(run.status != "finished" for run in plan.runs):
        yield f"{missing} of {len(plan.runs)} runs have not finished, and are left out."
    if not methods:
        return
    if any(len(method.runs) == 1 for method in methods):
        yield (
            "A single seed cannot tell a better method from a luckier run. Use --seeds 3 or more."
        )
    if all(run.test[measure.key] < USELESS_SCORE for method in methods for run in method.runs):
        yield (
            f"Every model is below {USELESS_SCORE} {measure.name}, too little for the ranking"
            " to mean much. Train for longer, or on more data."
        )
    if (size := len(methods[0].runs[0].translations)) < FEW_SENTENCES:
        yield f"The test set has only {size} {measure.items}, so only a large gap can show."
    if names := [method.name for method in methods if any(map(_before_matching, method.runs))]:
        yield (
            f"For {', '.join(names)}, validation chose a checkpoint from before matching began in"
            " at least one run, so that score is one of maximum likelihood. Either matching did"
            " not help there, or it had too few updates."
        )
    curves = {m.name: [_validations(run, measure.key) for run in m.runs] for m in methods}
    if names := [method.name for method in methods if all(map(_still_rising, curves[method.name]))]:
        yield (
            f"Validation {measure.name} was still rising when training ended for"
            f" {', '.join(names)}. A larger --max-update could change the order."
        )
    if names := [method.name for method in methods if any(map(_broke_down, curves[method.name]))]:
        yield (
            f"For {', '.join(names)}, validation {measure.name} ended far below its best in at"
            " least one run, and the score is that of the earlier checkpoint. Try a weaker setting"
            " of the method, or less dropout."
        )
    if empty := max(run.translations.count("") for method in methods for run in method.runs):
        yield (
            f"Up to {empty} test {measure.outputs} of a run are empty, and are scored so."
            " fairseq skips a pair that is too long for the model."
        )


def chosen_before_matching(flags: Flags, history: dict[str, list[Record]], update: int) -> bool:
    if flags["--criterion"] != "distribution_matching":
        return False
    if any(record["updates"] == update and "warm_up" in record for record in history["valid"]):
        return True
    # Older histories have no such mark. A record covers the updates since the one before it.
    warm_up = [record["updates"] for record in history["train"] if "ess" not in record]
    never_matched = len(warm_up) == len(history["train"])
    return bool(warm_up) and (never_matched or update <= max(warm_up))


def _before_matching(scored: ScoredRun) -> bool:
    return chosen_before_matching(scored.run.flags, scored.history, scored.chosen_update)


def _validations(scored: ScoredRun, key: str) -> list[float]:
    return [record[key] for record in scored.history["valid"] if key in record]


def _broke_down(scores: Sequence[float]) -> bool:
    best = max(scores, default=0)
    return best >= USELESS_SCORE and scores[-1] < BROKEN_DOWN * best


def _still_rising(scores: Sequence[float]) -> bool:
    return len(scores) > 1 and scores[-1] >= max(scores[:-1]) + STILL_RISING
