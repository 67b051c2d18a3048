"""Reading results.json, and the version of its format."""

from pathlib import Path
from typing import Any

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.files import read_json

FORMAT_VERSION = 1
RESULTS_FILE = "results.json"

Json = dict[str, Any]


def read_results(path: Path) -> Json:
    try:
        results = read_json(path)
        version = int(results["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} was not written by s2sdm compare. Choose another --out") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this fairseq-s2sdm reads up to version"
            f" {FORMAT_VERSION}. Upgrade fairseq-s2sdm."
        )
    return results


def check_replaceable(out: Path) -> None:
    """A comparison rewrites its own results, but not another program's or a later release's."""
    if out.exists() and not out.is_dir():
        raise UserError(f"--out {out} is a file, and must be a folder")
    if (out / RESULTS_FILE).exists():
        read_results(out / RESULTS_FILE)
