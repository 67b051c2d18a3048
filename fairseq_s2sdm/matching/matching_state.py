"""The criterion's entry in a checkpoint."""

import logging
from typing import Any

from fairseq_s2sdm.augmenters.storage import FORMAT_VERSION, VERSION_KEY, fits, holds_augmenters
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.matching.stages import Stages
from fairseq_s2sdm.matching.step import Matching

logger = logging.getLogger(__name__)


def save(matching: Matching, stages: Stages) -> dict[str, Any]:
    return {
        VERSION_KEY: FORMAT_VERSION,
        "updates": stages.updates,
        "matching": stages.matching,
        "source": matching.source.state_dict(),
        "target": matching.target.state_dict(),
    }


def restore(state: dict[str, Any] | None, matching: Matching, stages: Stages) -> bool:
    """Returns whether the state was taken over. Any other checkpoint gives its model alone."""
    try:
        if state is None or not holds_augmenters(state):
            return False
    except UserError as error:
        # fairseq would answer any Exception here with advice about architectures.
        raise SystemExit(str(error)) from None

    for name, side in matching.learning_sides.items():
        if not fits(state[name], side.augmenter):
            logger.warning(
                f"the checkpoint's {name} augmenter is of another kind, width or dictionary, "
                "so the augmenters start afresh"
            )
            return False
    for name, side in matching.learning_sides.items():
        side.load_state_dict(state[name])
    stages.updates, stages.matching = state["updates"], state["matching"]
    if stages.matching:
        logger.info("the checkpoint's augmenters have warmed up already, so matching goes on")
    return True
