"""A criterion's flag goes only to the runs that it changes, and is refused if there are none."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairseq.criterions import CRITERION_DATACLASS_REGISTRY, CRITERION_REGISTRY

from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.plugin.flags import asked_for, idle_message
from fairseq_s2sdm.plugin.needs import trained_kinds
from fairseq_s2sdm.training.flags import Flags, without
from fairseq_s2sdm.training.methods import Method
from fairseq_s2sdm.training.shared_flags import SharedFlags
from fairseq_s2sdm.translating.checkpoint_file import read_checkpoint
from s2sdm.errors import UserError
from s2sdm.settings import as_flag


@dataclass(frozen=True)
class Idleness:
    """Judges flags that fairseq has accepted, without its parser, which is too slow for a grid."""

    images: bool
    inherited: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def under(cls, shared: SharedFlags) -> "Idleness":
        start = shared.flags.get("--finetune-from-model")
        state = read_checkpoint(Path(start)).get("criterion") if start else None
        return cls(shared.dataset.images, trained_kinds(state))

    def of(self, flags: Flags) -> dict[str, str]:
        """The flags that ask for what will not happen, each with what it needs."""
        asked, unmet = self._judge(flags)
        return {flag: need for flag, need in unmet.items() if flag in asked}

    def effect(self, flags: Flags) -> Hashable:
        """The same for two sets of flags that differ only in what changes nothing."""
        unmet = self._judge(flags)[1]
        live = {flag: _value(value) for flag, value in without(flags, unmet).items()}
        return frozenset(live.items()), frozenset(unmet)

    def refuse(self, flag: str, runs: Iterable[Flags], prefix: str = "") -> None:
        """If it asks for something in one of `runs`, and changes none of them."""
        message = None
        for flags in (each for each in runs if flag in each):
            asked, unmet = self._judge(flags)
            if flag not in unmet:
                return
            if flag in asked:
                message = message or idle_message(flag, flags[flag], unmet[flag])
        if message:
            raise UserError(prefix + message)

    def _judge(self, flags: Flags) -> tuple[set[str], dict[str, str]]:
        name = flags["--criterion"]
        if not issubclass(criterion := CRITERION_REGISTRY[name], TrainingCriterion):
            return set(), {}
        config = CRITERION_DATACLASS_REGISTRY[name]
        own = (each.name for each in dataclasses.fields(config) if as_flag(each.name) in flags)
        given = {name: _value(flags[as_flag(name)]) for name in own}
        asked = asked_for(config(**given), config)
        if hasattr(config, "dm_preset") and "dm_preset" not in given:
            given = {**self.inherited, **given}
        unmet = criterion.unmet_needs(config(**given), images=self.images, dropout=_dropout(flags))
        return set(map(as_flag, asked)), {as_flag(name): need for name, need in unmet.items()}


def _value(text: str | None) -> float | str | None:
    try:
        return float(text or "")
    except ValueError:
        return text


def _dropout(flags: Flags) -> float:
    """The highest rate. Without --dropout it is the architecture's, which training will see."""
    rates = (_value(flags[flag]) for flag in flags if "dropout" in flag and flag[:5] != "--dm-")
    known = [rate for rate in rates if isinstance(rate, float)]
    return max(known) if known and "--dropout" in flags else math.inf


def without_repeats(method: Method, shared: SharedFlags, idleness: Idleness) -> Method:
    """A grid's points lose their idle flags, and those that then train the same model are one."""
    points = [(own, shared.for_method(method.flags | own)) for own in method.grid]
    for flag in dict.fromkeys(flag for own in method.grid for flag in own):
        having = (flags for own, flags in points if flag in own)
        idleness.refuse(flag, having, f"{method.name}: ")
    distinct: dict[Hashable, Flags] = {}
    for own, flags in points:
        live = without(own, idleness.of(flags))
        distinct.setdefault(idleness.effect(shared.for_method(method.flags | live)), live)
    return replace(method, grid=list(distinct.values()))
