"""The docs' command for an install without fairseq, with no download."""

import os
import re
import shutil
import subprocess
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
import tomllib
import torch
from packaging.requirements import Requirement

from tests.hf import scripts

ROOT = Path(__file__).parents[2]


def with_their_requirements(requirements):
    found, waiting = {}, list(map(Requirement, requirements))
    while waiting:
        wanted = waiting.pop()
        if (own := distribution(wanted.name)).name not in found:
            found[own.name] = own
            for each in map(Requirement, own.requires or ()):
                extras = ("", *wanted.extras)
                if not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras):
                    waiting.append(each)
    return found.values()


@pytest.mark.slow
def test_it_trains_with_its_own_requirements_alone(tmp_path):
    """The new environment has links to those, and to pip and setuptools."""
    for folder in ("s2sdm", "without-fairseq"):
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder)
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    project = tomllib.loads((ROOT / "without-fairseq/pyproject.toml").read_text())["project"]
    for own in with_their_requirements([*project["dependencies"], "pip", "setuptools"]):
        for name in {file.parts[0] for file in own.files} - {"..", *os.listdir(site)}:  # noqa: PTH208
            (site / name).symlink_to(own.locate_file(name))

    def python(*words, cwd):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([tmp_path / "venv/bin/python", *words], cwd=cwd, env=environment, check=True)

    (command,) = re.findall(r"^pip install .*", (ROOT / "docs/transformers.md").read_text(), re.M)
    python("-m", *command.split(), "--no-index", "--no-build-isolation", cwd=tmp_path / "clone")
    assert not list(site.glob("*fairseq*"))
    python(scripts.__file__, tmp_path, cwd=tmp_path)
    assert torch.load(tmp_path / "0.pt")["log"]["swapped"] > 0
