"""Gives each run its folder: the one that it was finished or begun in, or else a new one.

A name is a hash of the data and the settings. A finished run counts only if the present code
finished it. An interrupted one goes on under any code, so that an upgrade loses no training.
"""

import hashlib
import itertools
import json
import re
import shlex
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from fairseq_s2sdm.files import read_text
from fairseq_s2sdm.training.flags import Flags, parse_flags, without
from fairseq_s2sdm.training.idle import Idleness
from fairseq_s2sdm.training.revisions import UNRECORDED, present_revision, revisions_of
from fairseq_s2sdm.training.run import FORMAT_VERSION, Run

FILE_FLAG_ENDINGS = ("-model", "-path", "-codes")
SET_BY_THE_RUN = ("--save-dir", "--synthetic-sources-path")
NAME = re.compile(r"((.+)-seed\d+-[0-9a-f]{12})(-\d+)?")  # the number is for later code

Kind = TypeVar("Kind", bound=Run)


class RunFolders:
    def __init__(self, root: Path) -> None:
        self._root, self._revision = root, ""
        self._datasets: dict[int, tuple[Any, list[Any]]] = {}
        self._digests: dict[str, str] = {}
        self._named: dict[str, list[Path]] = defaultdict(list)
        for folder in sorted(root.glob("*")):
            if name := NAME.fullmatch(folder.name):
                self._named[name[1]].append(folder)

    def place(self, run: Kind, kind: str, revision: str | None = None) -> Kind:
        """`kind` begins the name. What `revision` finished is preferred to the present code's."""
        name = self._name(run, kind)
        self._revision = self._revision or present_revision(run)  # all share their --user-dir
        folders = [*self._named[name], *self._from_before_revisions(run, kind)]
        known = [replace(run, folder=folder) for folder in folders]
        numbered = (f"{name}-{number}" if number > 1 else name for number in itertools.count(1))
        free = (self._root / each for each in numbered if self._root / each not in folders)
        choices = [
            *(each for each in known if revisions_of(each.folder)[-1] == revision),
            *(each for each in known if revisions_of(each.folder)[-1] == self._revision),
            *(each for each in known if not each.is_finished),
            replace(run, folder=next(free)),
        ]
        if not run.reverse:
            return choices[0]
        # A run goes on with the sources that it began with.
        begun_by = revisions_of(choices[0].folder)[0] if choices[0].checkpoints.exists() else None
        return replace(choices[0], reverse=self.place(run.reverse, "reverse", begun_by))

    def _name(self, run: Run, kind: str) -> str:
        if id(data := run.dataset) not in self._datasets:
            known = [data.fingerprint(), data.measure.key, data.decoding_flags()]
            self._datasets[id(data)] = data, [*known, data.length_penalties]
        contents = {name: self._content(name, value) for name, value in run.flags.items()}
        if run.reverse:
            contents["reverse"] = self._name(run.reverse, "reverse")
        identity = [FORMAT_VERSION, self._datasets[id(data)][1], contents]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return f"{kind}-seed{run.seed}-{digest[:12]}"

    def _content(self, flag: str, value: str | None) -> str | None:
        """A file or a parent's folder counts by what it holds, not by where it lies."""
        if not (value and (files := _files_named(flag, value))):
            return value
        if value not in self._digests:
            digest = hashlib.sha256()
            for path in files:
                with path.open("rb") as file:
                    while block := file.read(1 << 20):
                        digest.update(block)
            self._digests[value] = digest.hexdigest()
        return self._digests[value]

    def _from_before_revisions(self, run: Run, kind: str) -> list[Path]:
        """Their names hashed the defaults of their time, so they are known by their command, if
        nothing that it reads has changed since."""
        data, found = run.dataset.folder.path.resolve(), []
        for folder, given, flags in self._unrecorded[kind]:
            if not run.flags.items() <= flags.items():
                continue
            places = {given, *(link.resolve().parent for link in given.glob("*"))}
            # It may have been given flags that are now refused as idle.
            extra = flags.keys() - run.flags.keys()
            if data in places and extra <= Idleness(run.dataset.images).of(flags).keys():
                named = (file for pair in flags.items() for file in _files_named(*pair))
                read = [*filter(Path.is_file, data.glob("*")), *named]
                if max(map(_changed_at, read)) <= _changed_at(folder / "commands.sh"):
                    found.append(folder)
        return found

    @cached_property
    def _unrecorded(self) -> dict[str, list[tuple[Path, Path, Flags]]]:
        """By kind, each such folder with the data and the flags of its training."""
        found = defaultdict(list)
        for file in sorted(self._root.glob("*/commands.sh")):
            name = NAME.fullmatch(file.parent.name)
            if name and revisions_of(file.parent)[0] == UNRECORDED:
                words = shlex.split(read_text(file).partition("\n")[0])
                if first := next((i for i, word in enumerate(words) if word[:2] == "--"), None):
                    flags = without(parse_flags(words[first:]), SET_BY_THE_RUN)
                    found[name[2]].append((file.parent, Path(words[first - 1]), flags))
        return found


def _files_named(flag: str, value: str | None) -> list[Path]:
    if not (value and flag.endswith(FILE_FLAG_ENDINGS)):
        return []
    return list(filter(Path.is_file, [Path(value), *sorted(Path(value).glob("*"))]))


def _changed_at(file: Path) -> int:
    return file.stat().st_mtime_ns
