"""Parses flags as `fairseq-train` would, so that a mistake is refused before anything runs."""

import argparse
import re
from typing import NoReturn

from fairseq import options, utils
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.tasks import FairseqTask
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.task import CaptioningConfig, CaptioningTask, require_image_model
from fairseq_s2sdm.engine.base import TrainingCriterion
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.flags import Flags, as_words


def check_with_fairseq(flags: Flags, data: Data, owner: str) -> argparse.Namespace:
    def fail(message: str) -> NoReturn:
        # The list of choices runs to hundreds of names.
        message = re.sub(r" \(choose from .{300,}", "", message)
        raise UserError(f"fairseq-train refuses the flags of {owner}: {message}")

    import_user_dir(flags)  # before the parser lists its choices of architecture
    parser = options.get_training_parser()
    parser.error = fail
    try:
        parsed = options.parse_args_and_arch(parser, ["DATA", *as_words(flags)])
    except (NameError, SyntaxError) as error:  # fairseq reads some values as Python
        value = error.text if isinstance(error, SyntaxError) else error.name
        fail(f"{value!r} is not a number, True, False or a list")
    if isinstance(data, CaptionFolder):
        require_image_model(parsed.arch)
    if issubclass(CRITERION_REGISTRY[parsed.criterion], TrainingCriterion):
        # Our criteria check their settings as they are built.
        _task_for(data).build_criterion(parsed)
    return parsed


def _task_for(data: Data) -> FairseqTask:
    if isinstance(data, CaptionFolder):
        return CaptioningTask(CaptioningConfig(), data.target_dictionary, data.features)
    return TranslationTask(TranslationConfig(), data.source_dictionary, data.target_dictionary)


def import_user_dir(flags: Flags) -> None:
    try:
        utils.import_user_module(argparse.Namespace(user_dir=flags.get("--user-dir")))
    except FileNotFoundError:
        raise UserError(f"--user-dir {flags['--user-dir']}: there is no such folder") from None
