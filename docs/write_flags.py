"""Writes flags.md from the config classes: python docs/write_flags.py"""

import dataclasses
from pathlib import Path

from fairseq.criterions import CRITERION_DATACLASS_REGISTRY
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterionConfig
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.optim import OPTIMIZER_DATACLASS_REGISTRY
from fairseq.tasks import TASK_DATACLASS_REGISTRY
from fairseq.tasks.translation import TranslationConfig

import fairseq_s2sdm
from fairseq_s2sdm.plugin.matching_flags import IN_PRESETS, by_data
from s2sdm.settings import PRESETS

INTRODUCTION = """\
# Flags of fairseq-train

`docs/write_flags.py` writes this page from the config classes. Each criterion also takes
`--label-smoothing`, `--report-accuracy` and `--ignore-prefix-size`. `--task s2sdm_translation`
also has the flags of `translation`, and `--optimizer muon` has those of `adam`. For the `s2sdm`
commands, see `s2sdm COMMAND --help`.
"""
STOCK = {
    each.name
    for config in (LabelSmoothedCrossEntropyCriterionConfig, TranslationConfig)
    for each in dataclasses.fields(config)
} | {"use_old_adam", "fp16_adam_stats"}  # Muon inherits these two, and has no use for them


def table(config: type) -> str:
    rows = ["| Flag | Default | Meaning |", "|---|---|---|"]
    for field in dataclasses.fields(config):
        if "help" in field.metadata and field.name not in STOCK:
            default = "" if field.default is None else f"`{field.default}`"
            rows.append(
                f"| `--{field.name.replace('_', '-')}` | {default} | {field.metadata['help']} |"
            )
    return "\n".join(rows)


def presets() -> str:
    rows = [["Flag", "Default", *(f"`{name}`" for name in PRESETS)], ["---"] * (2 + len(PRESETS))]
    for name in IN_PRESETS:
        values = [by_data(name, preset) * (name in own) for preset, own in PRESETS.items()]
        rows.append([f"`--dm-{name.replace('_', '-')}`", by_data(name), *values])
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n## `--dm-preset`\n\nAn empty cell leaves the default.\n\n{lines}"


def page() -> str:
    registries = {
        "--criterion": CRITERION_DATACLASS_REGISTRY,
        "--arch": MODEL_DATACLASS_REGISTRY,
        "--task": TASK_DATACLASS_REGISTRY,
        "--optimizer": OPTIMIZER_DATACLASS_REGISTRY,
    }
    sections = [
        f"\n## `{flag} {name}`\n\n{table(config)}\n"
        for flag, registry in registries.items()
        for name, config in sorted(registry.items())
        if config.__module__.startswith(fairseq_s2sdm.__name__)
    ]
    return INTRODUCTION + "".join(sections) + presets()


if __name__ == "__main__":
    Path(__file__).with_name("flags.md").write_text(page(), encoding="utf-8")
