"""Repairs `--replace-unk`, which puts the most attended source word in place of each <unk>.

In fairseq 0.12.2 the bare flag opens a file named "@@ ". With a real file, it reads alignments
that nothing has computed, and `fairseq-interactive` would copy from a source in which the unknown
words are <unk> already. So we replace the tokens as they leave the search.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

BARE_FLAG = "@@ "

SourceLines = Callable[[Any, dict[str, Any]], list[str]]  # from a task and a batch, as subwords


def repair_replace_unk(command: Any) -> None:
    """`command` is the module of `fairseq-generate` or `fairseq-interactive`."""
    main = command.main

    @functools.wraps(main)
    def main_replacing(cfg: Any) -> Any:
        from unittest import mock

        from fairseq import tasks, utils

        file = getattr(getattr(cfg, "generation", cfg), "replace_unk", None)
        if file is None:
            return main(cfg)
        translations = utils.load_align_dict("" if file == BARE_FLAG else file)
        setup_task = tasks.setup_task
        typed: list[str] = []

        def source_lines(task: Any, sample: dict[str, Any]) -> list[str]:
            if "id" not in sample:
                return typed
            sources = task.dataset(getattr(cfg, "dataset", cfg).gen_subset).src
            return [sources.get_original_text(index) for index in sample["id"].tolist()]

        def make_batches(lines: list[str], *arguments: Any) -> Iterator[Any]:
            *_, encode = arguments
            for batch in stock_batches(lines, *arguments):
                typed[:] = [encode(lines[index]) for index in batch.ids.tolist()]
                yield batch

        def setup_replacing_task(*args: Any, **kwargs: Any) -> Any:
            return _replacing(setup_task(*args, **kwargs), source_lines, translations)

        stock_batches: Any = getattr(command, "make_batches", None)
        with (
            mock.patch.object(tasks, "setup_task", setup_replacing_task),
            mock.patch.object(command, "make_batches", make_batches, create=True),
            mock.patch.object(utils, "load_align_dict", return_value=translations),
            mock.patch.object(utils, "replace_unk", lambda hypothesis, *unused: hypothesis),
        ):
            return main(cfg)

    command.main = main_replacing


def _replacing(task: Any, source_lines: SourceLines, translations: dict[str, str]) -> Any:
    search = task.inference_step

    def search_and_replace(generator: Any, models: Any, sample: Any, **options: Any) -> Any:
        for module in (module for model in models for module in model.modules()):
            if hasattr(module, "need_attn"):
                module.need_attn = True
        beams = search(generator, models, sample, **options)
        rows = zip(
            sample["net_input"]["src_tokens"], source_lines(task, sample), beams, strict=True
        )
        for ids, line, beam in rows:
            words = _words_by_position(ids.tolist(), line, task.source_dictionary)
            # A model without attention has none to go by, and an empty line has nothing to copy.
            for hypothesis in (each for each in beam if words and each["attention"].numel()):
                tokens = hypothesis["tokens"]
                attention = hypothesis["attention"]  # (source, target)
                for step in tokens.eq(task.target_dictionary.unk()).nonzero().flatten():
                    word = words[max(words, key=attention[:, step].tolist().__getitem__)]
                    tokens[step] = task.target_dictionary.add_symbol(translations.get(word, word))
        return beams

    task.inference_step = search_and_replace
    return task


def _words_by_position(ids: list[int], line: str, dictionary: Any) -> dict[int, str]:
    """As they were written. A task may have added tags, so positions in the line would not do."""
    unknown = (word for word in line.split() if dictionary.index(word) == dictionary.unk())
    return {
        position: next(unknown) if index == dictionary.unk() else dictionary[index]
        for position, index in enumerate(ids)
        if index not in (dictionary.pad(), dictionary.eos())
    }
