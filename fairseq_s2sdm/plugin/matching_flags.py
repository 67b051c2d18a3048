"""The flags of `distribution_matching`: one for each of the method's settings, and the preset."""

import dataclasses
import typing
from dataclasses import dataclass, field
from typing import Any, Optional

from omegaconf import II

from fairseq_s2sdm.plugin.flags import TrainingCriterionConfig
from s2sdm.settings import PREFIX, PRESETS, Settings, flag, preset_values

FLAGS = {each.name: each for each in dataclasses.fields(Settings) if each.metadata}
IN_PRESETS = [name for name in FLAGS if any(name in preset for preset in PRESETS.values())]


def by_data(name: str, preset: str | None = None) -> str:
    """A setting's value in words."""
    text, images = (getattr(Settings.of(preset, images=each), name) for each in (False, True))
    return str(text) if text == images else f"{text} for text, {images} for images"


def declared(name: str) -> tuple[str, Any, Any]:
    """One that a preset sets is None unless given, since it must win even at its default value."""
    setting = FLAGS[name]
    kind, default, metadata = setting.type, setting.default, dict(setting.metadata)
    if name in IN_PRESETS:
        default, metadata["help"] = None, f"{metadata['help']} (default: {by_data(name)})"
    if default is None:
        kind = Optional[(typing.get_args(kind) or [kind])[0]]
    return PREFIX + name, kind, field(default=default, metadata=metadata)


PRESET = flag(None, "paper, switchout or off: whole settings, which single flags then override")
MethodFlags: Any = dataclasses.make_dataclass(
    "MethodFlags",
    [("dm_preset", Optional[str], PRESET), *map(declared, FLAGS)],
    bases=(TrainingCriterionConfig,),
)


@dataclass
class DistributionMatchingConfig(MethodFlags):
    validate_interval: int = II("dataset.validate_interval")
    validate_interval_updates: int = II("dataset.validate_interval_updates")
    lr: Any = II("optimization.lr")
    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")
    patience: int = II("checkpoint.patience")


def settings_in_force(cfg: Any, *, images: bool = False) -> dict[str, Any]:
    """The value of each flag. `cfg` has them as given, and may lack any."""
    preset = getattr(cfg, "dm_preset", None)
    if preset in (False, "False"):  # YAML reads a bare `off` so
        preset = "off"
    values = {name: each.default for name, each in FLAGS.items()}
    values |= preset_values(preset, images=images)
    given = {name: getattr(cfg, PREFIX + name, None) for name in FLAGS}
    return {PREFIX + n: values[n] if value is None else value for n, value in given.items()}


def settings_of(cfg: Any, *, images: bool) -> Settings:
    flags = settings_in_force(cfg, images=images)
    return Settings(
        **{name: flags[PREFIX + name] for name in FLAGS},
        seed=cfg.seed,
        label_smoothing=cfg.label_smoothing,
        report_accuracy=cfg.report_accuracy,
        target_prefix=cfg.ignore_prefix_size,
    )
