"""Runs the installed commands as a user would, each in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def run(command, *arguments, stdin=None, check=True, env=None, cwd=None):
    """Returns the finished process, with its output as text. With `check`, it must succeed."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **(env or {})}
    environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
    result = subprocess.run(
        [str(BIN / command), *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=environment,
        cwd=cwd,
        check=False,
    )
    assert not check or result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result


def logged(result, stream):
    return records_in(result.stdout + result.stderr, stream)


def records_in(log, stream):
    """The records that `--log-format json` wrote for "train", "train_inner" or "valid"."""
    marker = f" | INFO | {stream} | "
    lines = log.splitlines()
    return [json.loads(line.split(marker)[1]) for line in lines if marker + "{" in line]
