"""Refuses the tasks, models and back ends that our criteria would train wrongly."""

from typing import Any

from fairseq.models import FairseqEncoderDecoderModel, FairseqIncrementalDecoder
from fairseq.models.nat import FairseqNATModel
from fairseq.tasks import TASK_REGISTRY, FairseqTask
from fairseq.tasks.translation import TranslationTask
from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask

from fairseq_s2sdm.captioning.task import CaptioningTask
from fairseq_s2sdm.errors import UserError

TASKS = (TranslationTask, TranslationMultiSimpleEpochTask, CaptioningTask)
BACK_ENDS = ("pytorch_ddp", "c10d", "legacy_ddp", "no_c10d")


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
    unsupported = {
        f"--ddp-backend {cfg.ddp_backend}": cfg.ddp_backend not in BACK_ENDS,
        "--use-bmuf": cfg.use_bmuf,
        "--tpu": cfg.tpu,
    }
    for flag, given in unsupported.items():
        if given:
            raise UserError(
                f"--criterion {criterion} does not support {flag}. Train on CPUs or GPUs with "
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
    if getattr(model.decoder, "adaptive_softmax", None) is not None:
        raise UserError(
            f"--criterion {criterion} does not support --adaptive-softmax-cutoff, with which "
            "fairseq trains only through --criterion adaptive_loss."
        )
