"""Lays a method's flags over the recipe that all methods share."""

from collections.abc import Sequence

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.flags import OFF, Flags, without
from fairseq_s2sdm.experiments.planning.methods import Method
from fairseq_s2sdm.experiments.planning.recipe import Recipe
from fairseq_s2sdm.matching.flags import PRESETS
from fairseq_s2sdm.matching.stages import default_warmup

# fairseq refuses these flags under any other criterion.
CRITERION_OF_PREFIX = {
    "dm": "distribution_matching",
    "self-critical": "self_critical",
    **{name: name for name in ("raml", "reinforce", "rdrop", "simcut")},
}
FIXED_AUGMENTERS = {"uniform", "none"}
LONGEST_WARMUP_SHARE = 0.25


def flags_of(recipe: Recipe, own: Flags) -> Flags:
    """`own` holds what defines the method, so it wins."""
    wanted = (None, own["--criterion"])
    shared = {name: value for name, value in recipe.flags.items() if _criterion(name) in wanted}
    switched_off = [name for name, value in own.items() if value == OFF]
    return with_warmup_that_fits(without(shared | own, switched_off), recipe)


def with_warmup_that_fits(flags: Flags, recipe: Recipe) -> Flags:
    """Shortens the augmenters' default warm-up where it would leave little time for matching."""
    preset = PRESETS.get(flags.get("--dm-preset") or "", {})
    kinds = {
        flags.get(f"--dm-{side}-augmenter", preset.get(f"dm_{side}_augmenter"))
        for side in ("source", "target")
    }
    warms_up = flags["--criterion"] == "distribution_matching" and not kinds <= FIXED_AUGMENTERS
    longest = int(recipe.updates * LONGEST_WARMUP_SHARE)
    if warms_up and default_warmup(recipe.updates_per_epoch) > longest:
        return flags | {"--dm-augmenter-warmup": flags.get("--dm-augmenter-warmup", str(longest))}
    return flags


def check_all_used(given: Flags, methods: Sequence[Method]) -> None:
    criteria = {None, *(method.flags["--criterion"] for method in methods)}
    for name in given:
        if _criterion(name) not in criteria:
            raise UserError(f"{name} is a flag of {_criterion(name)}, which no chosen method uses")


def _criterion(flag: str) -> str | None:
    owners = (name for start, name in CRITERION_OF_PREFIX.items() if flag.startswith(f"--{start}-"))
    return next(owners, None)
