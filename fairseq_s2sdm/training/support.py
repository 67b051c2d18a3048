"""Refuses the tasks and models that our criteria would train wrongly."""

from typing import Any

from fairseq.models import FairseqEncoderDecoderModel, FairseqIncrementalDecoder
from fairseq.models.nat import FairseqNATModel
from fairseq.tasks import TASK_REGISTRY, FairseqTask
from fairseq.tasks.translation import TranslationTask

from fairseq_s2sdm.errors import UserError


def check_task(task: Any, criterion: str) -> None:
    if not isinstance(task, TranslationTask) or type(task).train_step is not FairseqTask.train_step:
        names = (name for name, registered in TASK_REGISTRY.items() if registered is type(task))
        raise UserError(
            f"--criterion {criterion} does not support --task {next(names, type(task).__name__)}. "
            "Use --task translation or --task s2sdm_translation."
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
