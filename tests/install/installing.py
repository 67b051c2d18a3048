"""Run by `make test-install`, on the last commit. It downloads several builds of torch."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.install.environment import Environment, digests

ROOT = Path(__file__).parents[2]
TORCH = f"torch=={version('torch').split('+')[0]}"  # `make install` has fetched this one already
FAIRSEQ = "fairseq==0.12.2"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    Environment(folder, sys.executable, "build").run("python", "-m", "build", "-o", "dist", "clone")
    (wheel,), (sdist,) = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
    shutil.rmtree(folder / "clone")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # gigabytes each


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_into_a_clean_environment(builds, folder, source):
    Environment(folder, sys.executable, builds[source], TORCH).check_main_job()


def test_python_3_13_with_the_newest_torch(builds, folder):
    environment = Environment(folder, "python3.13", builds["wheel"])
    print(environment.versions())
    environment.check_main_job()
    environment.check_other_methods()


def check_as_a_guest(environment, wheel, fairseq_folder):
    versions, files = environment.versions(), digests(fairseq_folder)
    assert len(files) > 500
    environment.pip("install", wheel)
    assert versions.items() <= environment.versions().items()
    environment.check_main_job()

    assert environment.files_of_the_plugin()
    environment.pip("uninstall", "--yes", "fairseq-s2sdm")
    assert not environment.files_of_the_plugin()
    assert digests(fairseq_folder) == files


def test_beside_fairseq_on_python_3_10_and_torch_1_13(builds, folder):
    old = ["torch==1.13.1", "torchaudio==0.13.1", "numpy==1.23.5", FAIRSEQ]
    environment = Environment(folder, "python3.10", *old)
    (installed,) = environment.venv.glob("lib/*/site-packages/fairseq")
    check_as_a_guest(environment, builds["wheel"], installed)
    environment.pip("install", builds["wheel"])
    environment.check_other_methods()


def test_beside_an_editable_fairseq(builds, folder):
    environment = Environment(folder, sys.executable, TORCH)
    environment.pip("download", "--no-deps", "--no-binary", "fairseq", FAIRSEQ)
    (archive,) = folder.glob("fairseq-*.tar.gz")
    environment.run("tar", "xzf", archive)
    checkout = folder / "fairseq-0.12.2"
    environment.pip("install", "--editable", checkout)
    check_as_a_guest(environment, builds["wheel"], checkout)
