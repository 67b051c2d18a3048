"""Run by `make test-install`, on the last commit. It downloads several builds of torch."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.install.environment import Environment, digests

ROOT = Path(__file__).parents[2]
GIT_URL = f"git+{ROOT.as_uri()}"
FAIRSEQ = "fairseq==0.12.2"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """An environment with pip and uv, and beside it a clone and the wheel of its sdist."""
    folder = tmp_path_factory.mktemp("tools")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    tools = Environment(folder, folder / "venv/bin/uv")
    tools.run("pip", "install", "pip<24.1", "uv")
    tools.run("git", "clone", ROOT, "clone")
    tools.uv("build", "--out-dir", "dist", "clone")
    return tools


@pytest.fixture
def wheel(tools):
    return next(tools.folder.glob("dist/*.whl"))


@pytest.fixture
def environment(tools, tmp_path):
    yield Environment(tmp_path, tools.uv_program)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # gigabytes each


def test_uv_pip_install_in_a_clone(tools, environment):
    environment.create(sys.executable).uv("pip", "install", ".", cwd=tools.folder / "clone")
    environment.check_main_job()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_uv_pip_install_from(wheel, environment, source):
    environment.create(sys.executable, wheel if source == "wheel" else GIT_URL).check_that_it_runs()


def test_python_3_13_with_the_newest_torch(wheel, environment):
    print(environment.create("python3.13", wheel).packages())
    environment.check_main_job()
    environment.check_other_methods()


def test_python_3_10_with_the_oldest_of_everything(tools, environment):
    environment.create("python3.10", "--resolution", "lowest-direct", tools.folder / "clone")
    print(environment.packages())
    environment.check_main_job()
    environment.check_other_methods()


def check_as_a_guest(environment, install, fairseq_folder=None, job=None):
    """No package and no file of fairseq may change, and uninstalling must leave nothing."""
    fairseq_folder = fairseq_folder or environment.site_packages() / "fairseq"
    packages, files = environment.packages(), digests(fairseq_folder)
    assert len(files) > 400
    install()
    assert packages < environment.packages()
    if job:
        job()
    assert environment.files_of_the_plugin()
    environment.uv("pip", "uninstall", "fairseq-s2sdm")
    assert not environment.files_of_the_plugin()
    assert digests(fairseq_folder) == files


def check_sources(environment, sources, fairseq_folder=None):
    for source in sources:
        install = partial(environment.uv, "pip", "install", *source)
        check_as_a_guest(environment, install, fairseq_folder)


@pytest.fixture
def checkout(tools, tmp_path):
    tools.run("pip", "download", "--no-deps", "--no-binary", "fairseq", "-d", "sdist", FAIRSEQ)
    (archive,) = tools.folder.glob("sdist/fairseq-*.tar.gz")
    tools.run("tar", "--no-same-owner", "-xzf", archive, cwd=tmp_path)
    return tmp_path / "fairseq-0.12.2"


def test_beside_fairseq_from_git(tools, wheel, environment, checkout):
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "--force", "."], [*author, "commit", "--message", "fork"]):
        environment.run("git", *step, cwd=checkout)
    environment.create(sys.executable, f"git+{checkout.as_uri()}")
    check_sources(environment, [[tools.folder / "clone"], [wheel], [GIT_URL]])


def test_beside_an_editable_fork_with_another_version(tools, wheel, environment, checkout):
    (checkout / "fairseq/version.txt").write_text("1.0.0a0\n")
    environment.create(sys.executable, "--editable", checkout)
    assert "1.0.0a0" in environment.uv("pip", "show", "fairseq")
    check_sources(environment, [[tools.folder / "clone"], [wheel], [GIT_URL]], checkout)


@pytest.fixture
def without_fairseq(tmp_path):
    """A wheel's requirements are fixed, and uv remembers those of a git URL."""
    (tmp_path / "excluded.txt").write_text("fairseq\n")
    return ["--excludes", tmp_path / "excluded.txt"]


def test_beside_a_fork_with_another_name(tools, wheel, environment, without_fairseq):
    site = environment.create(sys.executable, FAIRSEQ).site_packages()
    record = (site / "fairseq-0.12.2.dist-info").rename(site / "a_fork-0.12.2.dist-info")
    metadata = (record / "METADATA").read_bytes().replace(b"Name: fairseq", b"Name: a-fork")
    for file, content in {record / "METADATA": metadata, site / "fairseq/pdb.py": b"#"}.items():
        file.unlink()  # it is a link into uv's cache
        file.write_bytes(content)
    check_sources(environment, [[tools.folder / "clone"], [wheel, *without_fairseq]])


@pytest.mark.skipif(not shutil.which("micromamba"), reason="it needs micromamba")
def test_beside_conda_forges_fairseq(tools, wheel, environment, without_fairseq):
    create = ["create", "--yes", "--prefix", environment.venv, "--channel", "conda-forge"]
    environment.run("micromamba", *create, "fairseq=0.12.3", "python=3.10", "pytorch=*=cpu*", "pip")
    assert any(environment.site_packages().glob("hydra_core-1.3*"))
    clone = tools.folder / "clone"
    install = partial(environment.uv, "pip", "install", ".", cwd=clone)
    check_as_a_guest(environment, install, job=environment.check_main_job)
    check_as_a_guest(environment, partial(environment.run, "pip", "install", clone))
    check_sources(environment, [[wheel, *without_fairseq], [GIT_URL, *without_fairseq]])
