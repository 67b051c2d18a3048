"""Measures what more text, a dictionary and a pretrained parent buy, beside the pairs alone.

    python benchmarks/more_data.py CORPORA --out more --only multi30k multi30k+text

docs/more-data.md says what the folder CORPORA must hold. Run the same command again to resume.
Flags that this script does not know, such as --methods, go to `s2sdm compare`.
"""

import shlex
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import record
import regex
import suite
from record import Row
from suite import CORPORA, S2SDM, Corpus, compare, cut, parser_of, prepare, split_flags, splits

from fairseq_s2sdm.files import file_lines, read_json, read_text, write_lines, write_text
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.readers.pairs import read_table
from fairseq_s2sdm.text.senses import senses

WORD = regex.compile(r"[\p{L}\p{M}]+")
EVERY_LINE = slice(None)
SOURCES_FLAG = "--synthetic-sources-path"
RECORD = Path(__file__).with_name("more_data.csv")
PAGE = Path(__file__).parents[1] / "docs/more-data.md"
REVERSE, WORDS_RIGHT = "Reverse minutes", "Dictionary words right, %"
SHOWN = ("Seeds", "Updates", "CPU minutes", REVERSE, "Valid chrF++", "Test chrF++", "Test BLEU")


class Setting(NamedTuple):
    corpus: Corpus
    text: tuple[str, str, slice] | None = None  # a language, its file and the lines taken
    word_list: str | None = None  # the flag that is given dictionary.tsv
    parent: str | None = None
    kept: Mapping[str, slice] = {"valid": slice(100)}  # of a parent's sets: it decodes slowly


MULTI30K, LUGANDA = CORPORA["multi30k"], CORPORA["luganda"]
FILES = splits("train", "dev", "test")
CHEROKEE = Corpus("English to Cherokee", "-s en -t chr", "cherokee-en", FILES)
ASHANINKA = Corpus("Spanish to Asháninka", "-s es -t cni", "americasnlp/ashaninka", FILES)
T5 = "google-t5/t5-small"
SETTINGS = {
    "multi30k": Setting(MULTI30K),
    "multi30k+text": Setting(MULTI30K, ("en", "train.en.gz", slice(5_000, None))),
    "multi30k+dictionary": Setting(MULTI30K, word_list="--dictionary"),
    "multi30k+appended": Setting(MULTI30K, word_list="--train"),
    "multi30k+parent": Setting(MULTI30K, parent=T5),
    "cherokee": Setting(CHEROKEE),
    "cherokee+text": Setting(CHEROKEE, ("chr", "monolingual.chr.gz", EVERY_LINE)),
    "ashaninka": Setting(ASHANINKA),
    "ashaninka+text": Setting(ASHANINKA, ("cni", "monolingual.cni.gz", EVERY_LINE)),
    "luganda": Setting(LUGANDA),
    "luganda+dictionary": Setting(LUGANDA, word_list="--dictionary"),
    "luganda+appended": Setting(LUGANDA, word_list="--train"),
    "luganda+parent": Setting(LUGANDA, parent=T5, kept={"valid": slice(100), "test": slice(300)}),
}


def prepare_for_parent(setting: Setting, root: Path, out: Path) -> None:
    """The same sentences in the parent's subwords. Its sources keep their capitals."""
    (alone := out / "alone").mkdir(exist_ok=True)
    if not (alone / "data").exists():
        prepare(setting.corpus, root, alone)
    data = DataFolder.open(alone / "data")
    words = ["-s", data.source_lang, "-t", data.target_lang, "--like", str(setting.parent)]
    for split in ("train", "valid", "test"):
        kept = setting.kept.get(split, EVERY_LINE)
        targets = data.references(split)[kept]
        if "--lowercase" in setting.corpus.flags:  # the suite's scores then ignore case
            targets = [line.lower() for line in targets]
        write_lines(out / f"{split}.{data.source_lang}", data.sources(split)[kept])
        write_lines(out / f"{split}.{data.target_lang}", targets)
        words += [f"--{split}", str(out / split)]
    subprocess.run([S2SDM, "prepare", *words, "--out", out / "data"], check=True)


def prepare_setting(setting: Setting, root: Path, out: Path) -> None:
    if setting.parent:
        prepare_for_parent(setting, root, out)
        return
    folder, more = root / setting.corpus.folder, list[str | Path]()
    if setting.text:
        language, name, kept = setting.text
        cut(folder / name, kept, text := out / f"monolingual.{language}")
        more += ["--monolingual", f"{language}={text}"]
    if flag := setting.word_list:
        more += [flag, folder / "dictionary.tsv"]
    prepare(setting.corpus, root, out, *more)


def words_of(text: str) -> str:
    """With a space at each end, so that `in` finds whole words."""
    return f" {' '.join(WORD.findall(text.lower()))} "


def dictionary_words(folder: Path, data: DataFolder) -> list[tuple[int, set[str]]]:
    """Each test row with a source word that the dictionary has and the pairs lack, and its senses.

    Only senses that the reference uses count, and none that is a copy of the word.
    """
    languages, meanings = (data.source_lang, data.target_lang), defaultdict(set)
    entries = read_table(folder / "dictionary.tsv", languages)[0]
    for entry in entries:
        for word, meaning in senses((entry[0], entry[1])):
            if words_of(meaning) not in (words_of(word), words_of("")):
                meanings[words_of(word).strip()].add(words_of(meaning))
    appended = {words_of(entry[0]) for entry in entries}
    sentences = set(map(words_of, data.sources("train"))) - appended
    trained = {word for sentence in sentences for word in sentence.split()}
    return [
        (row, used)
        for row, (source, reference) in enumerate(
            zip(data.sources("test"), data.references("test"), strict=True)
        )
        for word in sorted(set(words_of(source).split()) - trained)
        if (used := {meaning for meaning in meanings[word] if meaning in words_of(reference)})
    ]


def share_right(wanted: Sequence[tuple[int, set[str]]], translations: Path) -> float:
    lines = list(map(words_of, file_lines(translations)))
    return 100 * fmean(any(sense in lines[row] for sense in used) for row, used in wanted)


def reverse_seconds(run_folder: Path) -> float:
    """The training time of the run whose sources this one needed."""
    words = shlex.split(read_text(run_folder / "commands.sh"))
    if SOURCES_FLAG not in words:
        return 0
    reverse = run_folder.with_name(Path(words[words.index(SOURCES_FLAG) + 1]).parent.name)
    return read_json(reverse / "trained.json")["cpu_seconds"]


def runs_in(
    comparison: Path, name: str, root: Path, flags: Sequence[str], time: Sequence[str]
) -> list[Row]:
    """The record's lines for a comparison, with the two columns that the suite lacks."""
    corpus, runs = SETTINGS[name].corpus, record.runs_in(comparison, name, flags, time)
    wanted = []
    if (root / corpus.folder / "dictionary.tsv").exists():
        wanted = dictionary_words(
            root / corpus.folder, DataFolder.open(comparison.with_name("data"))
        )
        print(f"{name}: {len(wanted)} test words are known from the dictionary alone")
    for run, result in zip(runs, read_json(comparison / "results.json")["runs"], strict=True):
        seconds = reverse_seconds(comparison / result["folder"])
        run[REVERSE] = f"{seconds / 60:.1f}" if seconds else ""
        translations = comparison / result["translations"]
        run[WORDS_RIGHT] = f"{share_right(wanted, translations):.1f}" if wanted else ""
    return runs


def table(runs: Sequence[Row]) -> str:
    order = list(SETTINGS)
    rows = sorted(
        record.summarise(runs, [REVERSE, WORDS_RIGHT]),
        key=lambda row: (order.index(row["Corpus"]), row["Method"] != "mle", row["Flags"]),
    )
    shown = []
    for row in rows:
        method = " ".join(filter(None, [row["Method"], row["Settings"], row["Flags"]]))
        names = {"Setting": f"`{row['Corpus']}`", "Method": f"`{method}`"}
        shown.append(names | {column: row[column] for column in (*SHOWN, WORDS_RIGHT)})
    return record.markdown(shown)


def summary(runs: Sequence[Row]) -> str:
    """A row of test chrF++ for each setting. The flags that its `mle` has too are not shown."""
    rows, shown = record.summarise(runs), []
    for name in SETTINGS:
        if not (own := [row for row in rows if row["Corpus"] == name]):
            continue
        shared = min((row["Flags"] for row in own if row["Method"] == "mle"), default="")
        scores = {}
        for row in own:
            words = row["Method"], row["Settings"], row["Flags"].removeprefix(shared).strip()
            scores[f"`{' '.join(filter(None, words))}`"] = row["Test chrF++"].split()[0]
        plain = {method: scores.pop(method, "") for method in ("`mle`", "`dm`")}
        others = "; ".join(f"{method} {score}" for method, score in scores.items())
        shown.append({"Setting": f"`{name}`", **plain, "Other runs": others})
    return record.markdown(shown)


def page_of(runs: Sequence[Row]) -> str:
    """docs/more-data.md with a summary of `runs`, and of the suite's on the same pairs alone."""
    alone = [
        run
        for run in record.read(suite.RECORD)
        if run["Method"] in ("mle", "dm")
        and not run["Flags"]
        and run["Corpus"] in SETTINGS
        and SETTINGS[run["Corpus"]] == Setting(CORPORA[run["Corpus"]])
    ]
    return record.with_tables(read_text(PAGE), {"gains": summary(record.latest([*alone, *runs]))})


def main() -> None:
    args, unknown = parser_of(__doc__, SETTINGS, SETTINGS, RECORD).parse_known_args()
    flags, for_training = split_flags(unknown)
    runs = []
    for name in args.only:
        setting, out = SETTINGS[name], args.out / name
        out.mkdir(parents=True, exist_ok=True)
        if not (out / "data").exists():
            prepare_setting(setting, args.root, out)
        start = ["--from", setting.parent] if setting.parent else []
        compare(out, "comparison", [*flags, *start], for_training, args.run)
        runs += runs_in(out / "comparison", name, args.root, for_training, record.time_flags(flags))
        if args.record:
            record.add(RECORD, runs)
    print(table(runs))
    if args.record:
        write_text(PAGE, page_of(record.read(RECORD)))


if __name__ == "__main__":
    main()
