"""Prepares seven corpora, compares methods on each with the defaults, and writes the table.

    python benchmarks/suite.py CORPORA --out suite --page docs/results.md

docs/results.md says what the folder CORPORA must hold. Run the same command again to resume.
Flags that this script does not know, such as --methods, go to `s2sdm compare`.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from tabulate import tabulate

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import DataFolder

S2SDM = Path(sys.executable).with_name("s2sdm")
TABLE = re.compile(r"(?<=<!-- suite -->\n).*?(?=<!-- end of suite -->)", re.DOTALL)


class Corpus(NamedTuple):
    title: str
    flags: str
    folder: str
    files: dict[str, str]  # each split's table, or the prefix of its two sides
    kept: dict[str, slice] = {}  # noqa: RUF012 (never changed)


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
        "Tatoeba zh-en",
        "-s zh -t en --lowercase --columns 2,1",
        "tatoeba-zh-en",
        {"train": "cmn.txt.gz"},
    ),
    "cherokee": Corpus(
        "Cherokee to English", "-s chr -t en", "cherokee-en", splits("train", "dev", "test")
    ),
    "wixarika": Corpus(
        "Spanish to Wixarika",
        "-s es -t hch",
        "americasnlp/wixarika",
        splits("train", "dev", "test"),
    ),
    "luganda": Corpus(
        "English to Luganda",
        "-s en -t lug",
        "luganda-en",
        splits("train.json", "dev.json", "test.json"),
    ),
    "g2p": Corpus(
        "Dutch spelling to phones",
        "-s nl -t ipa",
        "g2p",
        splits("dut_train.tsv", "dut_dev.tsv", "dut_test.tsv"),
    ),
}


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
    subprocess.run([S2SDM, "prepare", *words, *more, "--out", out / "data"], check=True)


def summary(values: list[float]) -> str:
    return f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def gap(against_mle: dict | None) -> str:
    if not against_mle or "chrf++" not in against_mle:
        return ""
    return "{:+.2f} [{:+.2f}, {:+.2f}]".format(against_mle["chrf++"], *against_mle["interval"])


def share_wrong(translations: Path, data: DataFolder) -> float:
    lines, references = list(file_lines(translations)), data.all_references("test")
    return 100 - metrics_for(data)["exact"].corpus_score(lines, references)


def rows_of(corpus: Corpus, out: Path, comparison: str = "comparison") -> list[dict[str, str]]:
    results = json.loads((out / comparison / "results.json").read_text("utf-8"))
    data = DataFolder.open(out / "data")
    rows = []
    for method in results["methods"]:
        runs = [run for run in results["runs"] if run["method"] == method["method"]]
        settings = " ".join(f"{flag} {value}" for flag, value in method["settings"].items())
        wrong = [share_wrong(out / comparison / run["translations"], data) for run in runs]
        rows.append(
            {
                "Corpus": "" if rows else corpus.title,
                "Method": f"`{method['method']} {settings}".strip() + "`",
                "Seeds": str(len(runs)),
                "Updates": f"{method['updates']:,}",
                "CPU minutes": f"{fmean(run['cpu_seconds'] for run in runs) / 60:.0f}",
                "Valid chrF++": summary([run["valid"]["chrf++"] for run in runs]),
                "Valid chrF": summary([run["valid"]["chrf"] for run in runs]),
                "Test chrF++": summary([run["test"]["chrf++"] for run in runs]),
                "Gap to MLE [95%]": gap(method["against_mle"]),
                "Test chrF": summary([run["test"]["chrf"] for run in runs]),
                "Test BLEU": summary([run["test"]["bleu"] for run in runs]),
                "Lines wrong, %": summary(wrong),
            }
        )
    return rows


def table(out: Path) -> str:
    done = [name for name in CORPORA if (out / name / "comparison/results.json").exists()]
    rows = [row for name in done for row in rows_of(CORPORA[name], out / name)]
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("root", type=Path, metavar="CORPORA")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=CORPORA, default=list(CORPORA))
    parser.add_argument(
        "--configs", type=Path, help="a folder with each corpus's --config, as iwslt.yaml"
    )
    parser.add_argument("--page", type=Path, help="the Markdown file whose table to replace")
    args, for_compare = parser.parse_known_args()
    if args.configs and any(flag.split("=")[0] == "--config" for flag in for_compare):
        parser.error("give --config or --configs, not both")
    for name in args.only:
        out = args.out / name
        out.mkdir(parents=True, exist_ok=True)
        if not (out / "data").exists():
            prepare(CORPORA[name], args.root, out)
        command = [S2SDM, "compare", out / "data", "--out", out / "comparison", "--seeds", "1"]
        if args.configs:
            command += ["--config", args.configs / f"{name}.yaml"]
        subprocess.run([*command, *for_compare], check=True)
    print(text := table(args.out))
    if args.page:
        page, found = TABLE.subn(lambda _: text, args.page.read_text("utf-8"))
        if not found:
            parser.error(f"{args.page} has no <!-- suite --> and <!-- end of suite --> lines")
        args.page.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
