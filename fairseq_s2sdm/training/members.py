"""The runs of one model: what an effort makes of their flags, and training them side by side."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from fairseq_s2sdm.recipe.effort import spending_of
from fairseq_s2sdm.training.decoding import BEST
from fairseq_s2sdm.training.fine_tuning import Start
from fairseq_s2sdm.training.flags import Flags, without
from fairseq_s2sdm.training.run import Run, Undecoded
from fairseq_s2sdm.training.scheduler import finish_runs, job_environments
from fairseq_s2sdm.training.shared_flags import SharedFlags
from fairseq_s2sdm.translating.card import Card
from fairseq_s2sdm.translating.checkpoint_file import with_fellows
from s2sdm.errors import UserError

WIDTHS = ("--encoder-embed-dim", "--encoder-ffn-embed-dim")
SHAPE = ("--arch", *WIDTHS, "--decoder-embed-dim", "--decoder-ffn-embed-dim")
BUDGET = ("--max-update", "--max-epoch")


def spend(
    effort: float, usual: SharedFlags, given: Flags, start: Start | None
) -> tuple[Flags, int]:
    """The flags that lie under the user's, and the number of members.

    A model that goes on from another keeps its shape and its members, so it gets only updates.
    """
    is_new_text = not (start or usual.dataset.images)
    is_ours = is_new_text and given.keys().isdisjoint(SHAPE)
    spent = spending_of(effort, can_widen=is_ours, can_multiply=is_new_text)
    members = len(start.members) if start and start.members else spent.members
    if effort == 1:
        return {}, members
    own: dict[str, float] = {}
    if given.keys().isdisjoint(BUDGET):
        own["--max-update"] = max(1, round(usual.updates * spent.updates))
    elif spent.width == spent.members == 1:
        raise UserError("--effort would set only the updates, which you give after --")
    else:
        spent = replace(spent, updates=1)
    if is_ours:
        values = {name: float(str(usual.flags[name])) for name in (*WIDTHS, "--dropout")}
        own |= {name: round(values[name] * spent.width) for name in WIDTHS}
        own["--dropout"] = round(values["--dropout"] + spent.more_dropout, 2)
        if rate := without(usual.flags, given).get("--lr"):
            own["--lr"] = round(float(rate) * spent.rate, 5)
    return {name: str(value) for name, value in own.items()}, members


def environments_for(runs: Sequence[Run]) -> list[dict[str, str]]:
    """A core or a GPU each, unless there is one run, or a run asks for several GPUs."""
    flags = runs[0].flags
    jobs = None if flags["--distributed-world-size"] == "1" else 1
    environments = job_environments(len(runs), jobs, cpu="--cpu" in flags)
    if len(environments) == 1:
        del environments[0]["CUDA_VISIBLE_DEVICES"]
    return environments


def finish_members(runs: Sequence[Run]) -> str | None:
    """The first run gets the others' checkpoints, and decodes for all. Returns any failure."""
    first = runs[0]
    if len(runs) > 1:
        finish_runs([Undecoded(**vars(run)) for run in runs], environments_for(runs))
        if failure := next((run.failure for run in runs if run.failure), None):
            return failure
        Card(members=len(runs)).save(first.checkpoints)
        for run, file in zip(runs[1:], with_fellows(first.checkpoints / BEST)[1:], strict=True):
            shutil.copyfile(run.checkpoints / BEST, file)
    finish_runs([first], environments_for([first]))
    return first.failure
