"""What each flag of matching needs of the others, if it is to change the model."""

from typing import Any

from fairseq_s2sdm.plugin.flags import Needs, unless
from fairseq_s2sdm.plugin.matching_flags import settings_in_force
from s2sdm.augmenters.base import AUGMENTERS
from s2sdm.protocols import SIDES
from s2sdm.settings import LEAST_DROPOUT, LEAST_SMOOTHING, OWN_PAIR_AUGMENTERS
from s2sdm.sides import SIDE_CLASSES, LexicalSource, ScoreFunctionSource, Side

# A user's own augmenter is given both settings, and so may use them.
WITHOUT_SYNONYMS = {"none", "uniform", "rnn", "gaussian"}
WITHOUT_WIDTH = {"none", "uniform", "lexical"}
BETWEEN_SOURCES = ("dm_agreement", "dm_tempering", "dm_sampling_interval")
NOISE_TO_CUT = f"a --dropout above {LEAST_DROPOUT}, or a --label-smoothing above {LEAST_SMOOTHING}"
STRENGTH = "a --dm-strength above 0"
PAIR_RATES = "--dm-swap-rate, --dm-copy-rate, --dm-most-mismatched or --dm-consensus"
LEARNER = (
    "an augmenter that learns: parallel, rnn, gaussian, or a lexical source with "
    "--dm-source-samples 2 or more"
)


def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
    """`dropout` is the model's highest rate."""
    settings = settings_in_force(cfg, images=images)
    kinds: dict[str, str] = {}
    needs: Needs = {}
    for side in SIDES:
        kind, rate = f"dm_{side}_augmenter", f"dm_{side}_edit_rate"
        kinds[side] = settings[kind] if settings[rate] else "none"
        edits = kinds[side] != "none"
        needs |= unless(edits, f"a --dm-{side}-edit-rate above 0", kind)
        needs |= unless(edits, f"a --dm-{side}-augmenter other than none", rate)
    lexical = [side for side in SIDES if kinds[side] == "lexical"]
    if cfg.dm_strength == 0:  # it then edits nothing
        kinds |= dict.fromkeys(lexical, "none")
        needs |= {f"dm_{side}_edit_rate": STRENGTH for side in lexical} | {"dm_swap_rate": STRENGTH}
    used, several = set(kinds.values()), settings["dm_source_samples"] > 1
    named = set((cfg.dm_pair_augmenters or "").replace(",", " ").split())
    scaled = settings["dm_swap_rate"] or lexical or named - set(OWN_PAIR_AUGMENTERS)
    pair_rates = {
        "swaps": settings["dm_swap_rate"] or settings["dm_copy_rate"],
        "trust": settings["dm_most_mismatched"],
        "consensus": settings["dm_consensus"],
    }
    pairs_edited = any(pair_rates.get(name, True) for name in named)
    noisy = dropout > LEAST_DROPOUT or cfg.label_smoothing > LEAST_SMOOTHING
    return {
        **needs,
        **_of_learning(cfg, settings, kinds),
        **unless(several, "--dm-source-samples 2 or more", *BETWEEN_SOURCES),
        **unless(
            used - WITHOUT_SYNONYMS, "a lexical or parallel augmenter that edits", "dm_synonyms"
        ),
        **unless(
            used - WITHOUT_WIDTH, "a parallel, rnn or gaussian augmenter", "dm_augmenter_width"
        ),
        **unless(scaled, "a --dm-swap-rate above 0, or a lexical augmenter", "dm_strength"),
        **unless(pairs_edited, f"a {PAIR_RATES} above 0", "dm_pair_augmenters"),
        **unless(noisy, NOISE_TO_CUT, "dm_dropout_cut"),
    }


def _of_learning(cfg: Any, settings: dict[str, Any], kinds: dict[str, str]) -> Needs:
    source, target = (SIDE_CLASSES[AUGMENTERS[kinds[n]].gradient].get(n, Side) for n in SIDES)
    several = settings["dm_source_samples"] > 1
    source_learns = source.learns and (several or source is not LexicalSource)
    # At a rate of 0 a pre-trained augmenter still takes its turns, in which its edits are steered.
    takes_turns = (source_learns and cfg.dm_augmenter_lr) or source.pretrains or target.pretrains
    source_moves = source_learns and cfg.dm_augmenter_lr
    steered = any(not getattr(AUGMENTERS[k], "meets_rate_exactly", True) for k in kinds.values())
    fixed_regulariser = "entropy" if source.pathwise else "prior"
    regularised = source is ScoreFunctionSource or (
        source_learns and settings["dm_source_regulariser"] == fixed_regulariser
    )
    moving = "and a --dm-augmenter-lr above 0"
    return {
        **unless(source_learns or target.learns, LEARNER, "dm_augmenter_lr"),
        **unless(takes_turns, f"{LEARNER}, {moving}", "dm_schedule", "dm_augmenter_interval"),
        **unless(steered, "an rnn augmenter, whose edit rate it holds", "dm_fidelity"),
        **unless(
            source_moves and several and not source.pathwise,
            f"a lexical, parallel or rnn source, --dm-source-samples 2 or more, {moving}",
            "dm_source_credit",
        ),
        **unless(
            source_moves,
            f"a source augmenter that learns, {moving}",
            "dm_source_regulariser_weight",
        ),
        **unless(
            regularised and source_moves and cfg.dm_source_regulariser_weight,
            f"a parallel or rnn source, a --dm-source-regulariser-weight above 0, {moving}",
            "dm_source_regulariser",
        ),
    }


def trained_kinds(state: dict[str, Any] | None) -> dict[str, str]:
    """The augmenters that a checkpoint's `criterion` entry hands on in place of the defaults."""
    trained = (side for side in SIDES if "optimiser" in (state or {}).get(side, ()))
    kinds = {f"dm_{side}_augmenter": (state or {})[side]["settings"]["kind"] for side in trained}
    return {name: kind for name, kind in kinds.items() if kind in AUGMENTERS}
