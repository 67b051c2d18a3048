"""Which code made a run. The package's version would not say, since it seldom moves."""

import hashlib
from pathlib import Path

import fairseq_s2sdm_compat

import fairseq_s2sdm
import s2sdm
from fairseq_s2sdm.files import file_lines, write_lines
from fairseq_s2sdm.training.run import Run

REVISIONS_FILE = "revisions.txt"
UNRECORDED = "unrecorded"  # the code from before runs had that file
# These only read a user's files or show results, so no run depends on them.
IDLE_IN_A_RUN = (
    *("cli/", "pages/", "text/readers/"),
    *("comparing/report.py", "comparing/results.py", "comparing/verdict.py"),
)


def present_revision(run: Run) -> str:
    """A hash of the source of both packages, of the repairs to fairseq, and of any --user-dir."""
    own, repairs = (Path(each.__path__[0]) for each in (fairseq_s2sdm, fairseq_s2sdm_compat))
    sources = [
        *(file for file in _sources(own) if not _is_idle(file.relative_to(own))),
        *_sources(Path(s2sdm.__path__[0])),
        *_sources(repairs),
    ]
    if (user_dir := str(run.flags["--user-dir"])) != fairseq_s2sdm.__name__:
        sources += _sources(Path(user_dir))
    contents = b"\0".join(file.read_bytes().replace(b"\r\n", b"\n") for file in sources)
    return hashlib.sha256(contents).hexdigest()[:12]


def _sources(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*.py")))


def _is_idle(file: Path) -> bool:
    return file.as_posix().startswith(IDLE_IN_A_RUN)


def revisions_of(folder: Path) -> list[str]:
    """Those that have worked on the run in `folder`, in their order."""
    file = folder / REVISIONS_FILE
    return list(file_lines(file)) if file.exists() else [UNRECORDED]


def record_revision(run: Run) -> list[str]:
    """Called as work on a run starts. Returns the other revisions whose work it goes on with."""
    present, has_work = present_revision(run), any(run.checkpoints.glob("*.pt"))
    others = [each for each in revisions_of(run.folder) if has_work and each != present]
    run.folder.mkdir(parents=True, exist_ok=True)
    write_lines(run.folder / REVISIONS_FILE, [*others, present])
    return others
