"""Approved pairs, in tables that `prepare --train` takes too."""

import csv
import os
import re
import shutil
import threading
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from filelock import FileLock
from rapidfuzz import fuzz, process

from fairseq_s2sdm.files import atomic_file, file_lines
from fairseq_s2sdm.text.cleaning import MAX_CHARACTERS, fault_of_text
from fairseq_s2sdm.text.readers.columns import find_layout
from fairseq_s2sdm.text.readers.corpus import read_examples
from fairseq_s2sdm.text.readers.pairs import SAMPLE_ROWS
from fairseq_s2sdm.text.readers.tables import delimited_table, filled
from fairseq_s2sdm.text.text import Pair, normalize
from s2sdm.errors import UserError

SEPARATORS = {".csv": ",", ".tsv": "\t"}  # of the tables that approvals can be written to
NEAR = 75  # the percentage of characters that two sources share, in order
FORMULA_STARTS = ("=", "+", "-", "@")


class Memory:
    """Of two translations of a source, the later row or file counts. Approvals go to the last."""

    def __init__(self, paths: Sequence[Path], languages: Sequence[str]) -> None:
        self.paths, self.languages = list(paths), list(languages)
        self.pairs: dict[str, str] = {}
        self._folded: tuple[list[str], list[Pair]] = [], []
        self._stamps: list[object] = ["unread"] * len(paths)
        self._tables: list[dict[str, str]] = [{} for _ in paths]
        self._changing = threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        """Reads again the files that anyone has changed."""
        with self._changing:
            for place, path in enumerate(self.paths):
                if (stamp := _stamp(path)) != self._stamps[place]:
                    self._hold(place, stamp, self._read(path))

    def _hold(self, place: int, stamp: object, table: dict[str, str]) -> None:
        self._stamps[place], self._tables[place] = stamp, table
        self.pairs = {source: target for own in self._tables for source, target in own.items()}
        self._folded = [source.casefold() for source in self.pairs], list(self.pairs.items())

    def similar(self, source: str) -> Pair | None:
        sources, pairs = self._folded
        found = process.extractOne(source.casefold(), sources, scorer=fuzz.ratio, score_cutoff=NEAR)
        return pairs[found[2]] if found else None

    def approve(self, source: str, target: str) -> None:
        """Returns once the pair is on the disk. Until then the old file stands, whole."""
        source, target = normalize(source), normalize(target)
        if fault_of_text((source, target)):
            raise UserError(f"each side of a pair needs 1 to {MAX_CHARACTERS:,} characters")
        path = self.paths[-1].resolve()
        with FileLock(path.with_name(f".{path.name}.lock")):  # against threads and other servers
            stamp = _stamp(path)
            self.refresh()
            table = self._tables[-1] | {source: target}
            rows, separator = self._rows_with(path, source, target)
            with atomic_file(path) as file:
                if path.exists():
                    shutil.copymode(path, file.name)
                file.write("\ufeff")  # by which a spreadsheet knows UTF-8
                dialect = "excel-tab" if separator == "\t" else "unix"  # which quotes every cell
                csv.writer(file, dialect, delimiter=separator).writerows(map(_as_text, rows))
                file.flush()
                os.fsync(file.fileno())
                if self._read(Path(file.name)) != table:
                    raise UserError(f"{path.name} would not read back right with this pair in it")
                if _stamp(path) != stamp:  # a spreadsheet takes no lock
                    raise UserError(f"{path.name} was saved by someone else just now: try again")
            _sync_folder(path.parent)
            with self._changing:
                self._hold(-1, _stamp(path), table)

    def _rows_with(self, path: Path, source: str, target: str) -> tuple[list[list[str]], str]:
        """The file's rows. An earlier translation is replaced, so that no model learns it."""
        if not _stamp(path):
            return [self.languages, [source, target]], SEPARATORS[self.paths[-1].suffix.lower()]
        table = delimited_table(path)
        numbered = list(table.rows)
        top = list(islice(filled(numbered), SAMPLE_ROWS))
        layout = find_layout(table, top, self.languages, self._columns(path), False)
        (left, right), start = layout.columns, layout.header[0] if layout.header else 0
        rows = [cells for _, cells in numbered]
        body = [cells for number, cells in numbered if number > start and len(cells) > left]
        if not (own := [cells for cells in body if normalize(cells[left]) == source]):
            rows += (own := [[]])
        for cells in own:
            cells += [""] * (layout.width - len(cells))
            cells[left], cells[right] = source, target
        return rows, table.separator

    def _read(self, path: Path) -> dict[str, str]:
        if is_writable(path) and not _stamp(path):
            return {}
        try:
            rows, _ = read_examples(path, self.languages, self._columns(path))
        except UserError as problem:
            advice = f"Keep two columns of text, headed {' and '.join(self.languages)}"
            cause, flag, _ = str(problem).partition("Choose with --columns")
            raise UserError(cause + advice * bool(flag)) from None
        return {row[0]: row[1] for row in rows if row[0] and row[1]}

    def _columns(self, path: Path) -> list[str] | None:
        """Under the header that we write, nothing is guessed from the first few pairs."""
        if _stamp(path) and SEPARATORS.keys() & set(map(str.lower, path.suffixes)):
            header = re.split("[,;\t]", next(file_lines(path), "").replace('"', ""))
            return self.languages if sorted(header) == sorted(self.languages) else None
        return None


def is_writable(path: Path) -> bool:
    return path.suffix.lower() in SEPARATORS


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """None for a file that is missing or empty."""
    if not path.is_file() or not (status := path.stat()).st_size:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _as_text(cells: Sequence[str]) -> list[str]:
    """A space in front keeps a spreadsheet from running a cell, and every reader drops it."""
    return [" " * cell.startswith(FORMULA_STARTS) + cell for cell in cells]


def _sync_folder(folder: Path) -> None:
    """So that a power cut does not undo the renaming. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
