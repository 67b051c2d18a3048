"""The flags that all our criteria have, and the flags, tasks and models that they refuse."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Optional

from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterionConfig
from fairseq.models import FairseqEncoderDecoderModel, FairseqIncrementalDecoder
from fairseq.models.nat import FairseqNATModel
from fairseq.tasks import TASK_REGISTRY, FairseqTask
from fairseq.tasks.translation import TranslationTask
from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask
from omegaconf import II

from fairseq_s2sdm.plugin.data import FeatureTask
from s2sdm.errors import UserError

TASKS = (TranslationTask, TranslationMultiSimpleEpochTask, FeatureTask)
BACK_ENDS = ("pytorch_ddp", "c10d", "legacy_ddp", "no_c10d")

Needs = dict[str, str]  # each setting that changes nothing under the others, and what it needs


@dataclass
class TrainingCriterionConfig(LabelSmoothedCrossEntropyCriterionConfig):
    seed: int = II("common.seed")
    arch: Optional[str] = II("model._name")
    train_subset: str = II("dataset.train_subset")
    max_tokens: Optional[int] = II("dataset.max_tokens")
    batch_size: Optional[int] = II("dataset.batch_size")
    required_batch_size_multiple: int = II("dataset.required_batch_size_multiple")
    update_freq: Any = II("optimization.update_freq")
    ddp_backend: str = II("distributed_training.ddp_backend")
    use_bmuf: bool = II("optimization.use_bmuf")
    tpu: bool = II("common.tpu")
    bf16: bool = II("common.bf16")


def unless(met: Any, need: str, *names: str) -> Needs:
    return {} if met else dict.fromkeys(names, need)


def asked_for(cfg: Any, config_class: Any) -> set[str]:
    """Of those that `flag` declared. One at its default, or one that turns a thing off, asks for
    nothing."""
    declared = (each for each in dataclasses.fields(config_class) if "allowed" in each.metadata)
    return {f.name for f in declared if getattr(cfg, f.name) not in (f.default, None, 0, "none")}


def idle_message(name: str, value: Any, need: str) -> str:
    return f"{name} {value} would change nothing: it needs {need}. Give that, or leave it out"


def check_task(task: Any, criterion: str) -> None:
    stock_step = type(task).train_step is FairseqTask.train_step
    if not (isinstance(task, TASKS) and stock_step):
        names = (name for name, registered in TASK_REGISTRY.items() if registered is type(task))
        raise UserError(
            f"--criterion {criterion} does not support --task {next(names, type(task).__name__)}. "
            "Use --task translation or, for several languages, translation_multi_simple_epoch."
        )


def check_back_end(cfg: Any, criterion: str) -> None:
    """We need whole parameters, the same on every rank after each update, and dynamic shapes."""
    if cfg.bf16 and cfg.tpu:
        raise UserError(
            f"--criterion {criterion} does not support --bf16, which fairseq-train takes to mean "
            "a TPU. On a GPU use --fp16 or --amp, or common.bf16=true under fairseq-hydra-train."
        )
    unsupported = {
        f"--ddp-backend {cfg.ddp_backend}": cfg.ddp_backend not in BACK_ENDS,
        "--use-bmuf": cfg.use_bmuf,
        "--tpu": cfg.tpu,
    }
    for name, given in unsupported.items():
        if given:
            raise UserError(
                f"--criterion {criterion} does not support {name}. Train on CPUs or GPUs with "
                "--ddp-backend pytorch_ddp or legacy_ddp."
            )


def check_model(model: Any, criterion: str, arch: str | None) -> None:
    if (
        not isinstance(model, FairseqEncoderDecoderModel)
        or not isinstance(model.decoder, FairseqIncrementalDecoder)
        or isinstance(model, FairseqNATModel)
    ):
        raise UserError(
            f"--criterion {criterion} does not support --arch {arch or type(model).__name__}. It "
            "needs an encoder and a left-to-right decoder, as transformer, lstm and fconv have."
        )
    if penalty := getattr(model, "penalty_flag", None):
        raise UserError(
            f"--criterion {criterion} cannot apply {penalty}, as fairseq's cross-entropy does. "
            f"Pass {penalty} 0."
        )
    if getattr(model.decoder, "adaptive_softmax", None) is not None:
        raise UserError(
            f"--criterion {criterion} does not support --adaptive-softmax-cutoff, with which "
            "fairseq trains only through --criterion adaptive_loss."
        )
