"""Prepares seven corpora, compares methods on each with the defaults, and prints the scores.

    python benchmarks/suite.py CORPORA --out suite

docs/results.md says what the folder CORPORA must hold. Run the same command again to resume.
Flags that this script does not know, such as --methods, go to `s2sdm compare`.
"""

import argparse
import gzip
import random
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import record
from record import Row

from fairseq_s2sdm.files import file_lines, read_text, write_lines, write_text

S2SDM = Path(sys.executable).with_name("s2sdm")
RECORD = Path(__file__).with_name("suite.csv")
PAGE = Path(__file__).parents[1] / "docs/results.md"
HEADLINE = ("mle", "rdrop", "dm")
EQUAL_TIME = "--time-of dm"
SHOWN = (
    "Seeds",
    "Updates",
    "CPU minutes",
    "Valid chrF++",
    "Test chrF++",
    "Gap to MLE",
    "Test BLEU",
)


class Corpus(NamedTuple):
    title: str  # † marks a corpus that was left out while 8c80bad's defaults were chosen
    flags: str
    folder: str
    files: dict[str, str]  # each split's table, or the prefix of its two sides
    kept: dict[str, slice] = {}  # noqa: RUF012 (never changed)
    mismatched: float = 0  # the share of training pairs that get one another's targets


def splits(train: str, valid: str, test: str) -> dict[str, str]:
    return {"train": train, "valid": valid, "test": test}


CORPORA = {
    "iwslt": Corpus(
        "IWSLT14 de-en, 20,000 pairs",
        "-s de -t en --lowercase --no-tokenize",
        "iwslt14-de-en",
        splits("train", "valid", "test"),
        {"train": slice(20_000), "valid": slice(6, None, 7)},
    ),
    "multi30k": Corpus(
        "Multi30k de-en, 5,000 pairs",
        "-s de -t en --lowercase",
        "multi30k",
        splits("train", "val", "test_2016_flickr"),
        {"train": slice(5_000)},
    ),
    "tatoeba": Corpus(
        "Tatoeba zh-en, 26,000 pairs †",
        "-s zh -t en --lowercase --columns 2,1",
        "tatoeba-zh-en",
        {"train": "cmn.txt.gz"},
    ),
    "cherokee": Corpus(
        "Cherokee to English, 11,600 pairs †",
        "-s chr -t en",
        "cherokee-en",
        splits("train", "dev", "test"),
    ),
    "wixarika": Corpus(
        "Spanish to Wixarika, 9,000 pairs",
        "-s es -t hch",
        "americasnlp/wixarika",
        splits("train", "dev", "test"),
    ),
    "luganda": Corpus(
        "English to Luganda, 4,000 pairs †",
        "-s en -t lug",
        "luganda-en",
        splits("train.json", "dev.json", "test.json"),
    ),
    "g2p": Corpus(
        "Dutch spelling to phones, 8,000 words",
        "-s nl -t ipa",
        "g2p",
        splits("dut_train.tsv", "dut_dev.tsv", "dut_test.tsv"),
    ),
}
# Outside the suite, and run only when --only names it.
OTHERS = {
    "multi30k-all": CORPORA["multi30k"]._replace(title="Multi30k de-en, 29,000 pairs", kept={}),
    "twi": Corpus(
        "English to Twi, 3,300 pairs",
        "-s en -t twi",
        "twi-en",
        splits("train.json.gz", "dev.json.gz", "test.json.gz"),
    ),
}
OTHERS |= {
    f"{name}-mismatched": CORPORA[name]._replace(
        title=f"{title}, a fifth mismatched", mismatched=0.2
    )
    for name, title in (("multi30k", "Multi30k"), ("luganda", "Luganda"))
}
KNOWN = CORPORA | OTHERS


def cut(gzipped: Path, kept: slice, out: Path) -> None:
    with gzip.open(gzipped) as lines:
        out.write_bytes(b"".join(list(lines)[kept]))


def prepare(corpus: Corpus, root: Path, out: Path, *more: str | Path) -> None:
    words = corpus.flags.split()
    for split, name in corpus.files.items():
        path = root / corpus.folder / name
        if split in corpus.kept:
            for language in (words[1], words[3]):
                cut(Path(f"{path}.{language}.gz"), corpus.kept[split], out / f"{split}.{language}")
            path = out / split
        words += [f"--{split}", str(path)]
    if corpus.mismatched:
        subprocess.run([S2SDM, "prepare", *words, "--out", out / "clean"], check=True)
        mismatch(out / "clean/raw/train", words[1], words[3], corpus.mismatched, out / "mixed")
        words[words.index("--train") + 1] = str(out / "mixed")
    subprocess.run([S2SDM, "prepare", *words, *more, "--out", out / "data"], check=True)


def mismatch(prefix: Path, source: str, target: str, share: float, out: Path) -> None:
    targets = list(file_lines(Path(f"{prefix}.{target}")))
    rows = random.Random(1).sample(range(len(targets)), round(share * len(targets)))
    moved = {row: targets[rows[place - 1]] for place, row in enumerate(rows)}
    write_lines(Path(f"{out}.{source}"), file_lines(Path(f"{prefix}.{source}")))
    write_lines(Path(f"{out}.{target}"), [moved.get(*row) for row in enumerate(targets)])


def parser_of(
    purpose: str | None, names: Collection[str], default: Collection[str], record_file: Path
) -> argparse.ArgumentParser:
    """What the scripts that compare methods on corpora have in common."""
    parser = argparse.ArgumentParser(description=purpose, allow_abbrev=False)
    parser.add_argument("root", type=Path, metavar="CORPORA")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=names, default=list(default))
    parser.add_argument("--run", metavar="INDEX", help="do one run of each corpus, and no other")
    parser.add_argument(
        "--record",
        action="store_true",
        help=f"add the finished runs to {record_file.name}, and rewrite the tables in the docs",
    )
    return parser


def split_flags(unknown: list[str]) -> tuple[list[str], list[str]]:
    """Those for `s2sdm compare`, and those after -- for every training."""
    at = unknown.index("--") if "--" in unknown else len(unknown)
    return unknown[:at], unknown[at + 1 :]


def compare(
    out: Path, name: str, flags: Sequence[str], for_training: Sequence[str], run: str | None = None
) -> None:
    """A single `run` writes no results, so they are collected after it."""
    seeds = [] if any(flag.startswith("--seeds") for flag in flags) else ["--seeds", "1"]
    command = [S2SDM, "compare", out / "data", "--out", out / name, *seeds, *flags]
    for step in (["--run", run], ["--collect"]) if run else ([],):
        subprocess.run([*command, *step, "--", *for_training], check=True)


def config_of(corpus: str, folder: Path) -> Path:
    own = folder / f"{corpus}.yaml"
    return own if own.exists() else folder / "default.yaml"


def table(rows: Sequence[Row], columns: Sequence[str] = SHOWN) -> str:
    shown, last = [], None
    for row in rows:
        setting = KNOWN[row["Corpus"]].title + f", `{row['Flags']}`" * bool(row["Flags"])
        method = f"`{row['Method']} {row['Settings']}".strip() + "`"
        names = {"Corpus": setting * (setting != last), "Method": method}
        shown.append(names | {column: row[column] for column in columns})
        last = setting
    return record.markdown(shown)


def page_of(runs: Sequence[Row]) -> str:
    """docs/results.md, with its tables made of `runs`."""
    order = {name: place for place, name in enumerate([*KNOWN, *HEADLINE])}
    rows = sorted(
        record.summarise(runs),
        key=lambda row: (order[row["Corpus"]], row["Flags"], order.get(row["Method"], len(order))),
    )
    tables: dict[str, list[Row]] = {"equal": [], "suite": [], "variants": []}
    for row in rows:
        if row["Flags"] == EQUAL_TIME:
            tables["equal"].append(row | {"Flags": ""})
            continue
        is_headline = row["Corpus"] in CORPORA and row["Method"] in HEADLINE and not row["Flags"]
        tables["suite" if is_headline else "variants"].append(row)
    columns = [column for column in SHOWN if column != "Valid chrF++"]
    made = {name: table(tables[name], columns) for name in tables}
    return record.with_tables(read_text(PAGE), made)


def main() -> None:
    parser = parser_of(__doc__, KNOWN, CORPORA, RECORD)
    parser.add_argument(
        "--configs",
        type=Path,
        help="a folder with a corpus's --config as multi30k.yaml, and the others' as default.yaml",
    )
    args, unknown = parser.parse_known_args()
    flags, for_training = split_flags(unknown)
    if args.configs and any(flag.split("=")[0] == "--config" for flag in flags):
        parser.error("give --config or --configs, not both")
    runs = []
    for name in args.only:
        out = args.out / name
        out.mkdir(parents=True, exist_ok=True)
        if not (out / "data").exists():
            prepare(KNOWN[name], args.root, out)
        config = ["--config", str(config_of(name, args.configs))] if args.configs else []
        compare(out, "comparison", [*flags, *config], for_training, args.run)
        runs += record.runs_in(out / "comparison", name, for_training, record.time_flags(flags))
        if args.record:
            record.add(RECORD, runs)
    print(table(record.summarise(runs)))
    if args.record:
        write_text(PAGE, page_of(record.read(RECORD)))


if __name__ == "__main__":
    main()
