"""The job of `s2sdm train`: one run, or one for each member, exported as a model folder."""

import contextlib
import logging
import shutil
from dataclasses import fields, replace
from pathlib import Path
from typing import cast

from fairseq_s2sdm.files import file_lines, require_vacant
from fairseq_s2sdm.plugin.matching_flags import settings_in_force
from fairseq_s2sdm.recipe.values import Model, Training
from fairseq_s2sdm.training.account import account_of, use_of
from fairseq_s2sdm.training.back_translation import back_translate
from fairseq_s2sdm.training.datasets.base import Dataset, Json
from fairseq_s2sdm.training.datasets.text import TextDataset
from fairseq_s2sdm.training.decoding import translations_file
from fairseq_s2sdm.training.finished import FinishedRun, read_run
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.training.forecast import forecast
from fairseq_s2sdm.training.members import finish_members
from fairseq_s2sdm.training.mismatches import account_of_doubts, doubted_pairs
from fairseq_s2sdm.training.plan import FINETUNE, check_with_fairseq, plan_training
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.translating.card import Card, Score, shareable_word_lists
from fairseq_s2sdm.translating.translator import Translator
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

ALSO_RECORDED = ("max_update", "warmup_updates", "seed", "criterion")


def train_model(
    dataset: Dataset, out: Path, given: Flags, start: Path | None = None, effort: float = 1
) -> str:
    """Returns an account of the model. Until it is written, its runs live in OUT.training."""
    require_vacant(out)
    run, *fellows = runs = plan_training(dataset, out, given, start, effort)
    models = f" {len(runs)} models" * bool(fellows)
    budget = "at most " * ("--patience" in given) + f"{run.planned_updates:,} updates"
    logger.info(f"Training{models} for {budget}. {forecast(runs)} The log is {run.log_file}")
    back_translate(run)
    if failure := finish_members(runs):
        raise UserError(f"training failed, so {out} was not written: {failure}")

    finished = read_run(run)
    # Not inside the model folder, which is made to be shared: the log has paths and sentences.
    log = out.resolve().with_name(f"{out.resolve().name}.train.log")
    if isinstance(run.dataset, TextDataset):
        account, scores = _by_direction(finished, start)
        card = Card(scores, shareable_word_lists(run.dataset.folders), _recipe_of(run), len(runs))
        card.save(finished.checkpoint.parent)
        if doubted := _doubted_in(run.dataset, card.recipe.get("dm_most_mismatched", 0)):
            account.append(account_of_doubts(doubted))
            with run.log_file.open("a", encoding="utf-8") as file:
                print("Pairs that seem to be no translations:", *doubted, sep="\n", file=file)
    else:
        account = [account_of(finished)]
    run.dataset.export(finished.checkpoint, finished.choice.length_penalty, out)
    for done in filter(None, (run.reverse, *runs)):
        _clear_away(done, log)
    with contextlib.suppress(OSError):  # it still holds a run with other settings
        run.folder.parent.rmdir()
    return "\n".join([*account, f"Log: {log}"])


def _by_direction(finished: FinishedRun, start: Path | None) -> tuple[list[str], dict[str, Score]]:
    """The account, which for several directions ends with all their scores, and those scores."""
    directions, account, scores = finished.by_direction(), [], {}
    for own in directions:
        run, dataset = own.run, cast(TextDataset, own.run.dataset)
        split, name = "test" if run.tested else "valid", dataset.folder.direction
        outputs = list(file_lines(translations_file(run.folder, split)))
        account.append(account_of(own, name if len(directions) > 1 else ""))
        scores[name] = _score_of(dataset, split, outputs)
        if first := run.flags.get(FINETUNE):
            whole = run.flags | {FINETUNE: str(start or first)}
            account.append(_against_start(dataset, whole, split, outputs))
    if len(directions) > 1:
        account += [f"{n}: {own.split} chrF++ {own.chrf:.2f}" for n, own in scores.items()]
    return account, scores


def _doubted_in(dataset: TextDataset, most_mismatched: float) -> list[str]:
    """A pair that is trained on in both directions is listed once."""
    folders = {
        frozenset([data.source_lang, data.target_lang]): data for data in dataset.folders[::-1]
    }
    return [pair for data in folders.values() for pair in doubted_pairs(data, most_mismatched)]


def _score_of(dataset: TextDataset, split: str, outputs: list[str]) -> Score:
    _, scored, references = dataset.scored_rows(outputs, split)
    chrf = dataset.metrics["chrf++"].corpus_score(scored, references)
    use = use_of(chrf, dataset.wholeness(outputs, split)["untranslated_chrf++"])
    return Score(split, len(scored), round(chrf, 2), use)


def _recipe_of(run: Run) -> Json:
    """As fairseq read them, and so with the user's own in the place of ours. None is a path."""
    parsed = check_with_fairseq(run.flags, run.dataset, "this run")
    names = [field.name for values in (Model, Training) for field in fields(values)]
    values = {name: getattr(parsed, name, None) for name in (*names, *ALSO_RECORDED)}
    if parsed.criterion == "distribution_matching":
        values |= settings_in_force(parsed, images=False)
    return {name: value for name, value in values.items() if value is not None}


def _against_start(dataset: TextDataset, flags: Flags, split: str, outputs: list[str]) -> str:
    """The old model translates as its users know it, with its own dictionaries and search."""
    data, measure = dataset.folder, dataset.measure
    source, target = data.source_lang, data.target_lang
    options = replace(data.options, references={}, source_lang=source, target_lang=target)
    device = "cpu" if "--cpu" in flags else None
    try:
        start = Translator(str(flags[FINETUNE]), options=options, device=device)
        earlier = start.translate(data.sources(split))
    except UserError as problem:  # as when it has other languages
        return f"The model that it started from was not scored: {problem}\n"
    old, new = (
        round(measure.score(measure.statistics(*dataset.scored_rows(own, split)[1:])), 2)
        for own in (earlier, outputs)
    )
    name = "test" if split == "test" else "validation"
    both = f"{measure.name} {new:.2f} against {old:.2f} on the same {name} set"
    if new >= old:
        return f"This model is no worse than the one that it started from: {both}.\n"
    return (
        f"This model is WORSE than the one that it started from: {both}. Keep the old one, and "
        "give corrections to translate --memory.\n"
    )


def _clear_away(run: Run, log: Path) -> None:
    with log.open("ab") as kept:
        kept.write(run.log_file.read_bytes())
    shutil.rmtree(run.folder)
