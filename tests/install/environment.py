"""A virtual environment outside the checkout, and the main job run from it."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

MODEL = "--encoder-embed-dim 64 --encoder-ffn-embed-dim 64 --max-tokens 500 --cpu"


class Environment:
    """`folder/venv`, as if it were activated. `uv` is the path of that program."""

    def __init__(self, folder, uv):
        self.folder, self.venv, self.uv_program = folder, folder / "venv", uv

    def create(self, python, *existing):
        assert shutil.which(python), f"{python} must be on the PATH"
        self.uv("venv", "--python", shutil.which(python), self.venv)
        if existing:
            self.uv("pip", "install", *existing)
        return self

    def run(self, *command, stdin=None, cwd=None):
        hidden = ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PWD")
        variables = {name: value for name, value in os.environ.items() if name not in hidden}
        variables["PATH"] = f"{self.venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
        is_conda = (self.venv / "conda-meta").is_dir()
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(self.venv)
        result = subprocess.run(
            list(map(str, command)),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=cwd or self.folder,
            env={**variables, "OMP_NUM_THREADS": "1"},
            check=False,
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
        return result.stdout

    def uv(self, *arguments, cwd=None):
        return self.run(self.uv_program, *arguments, cwd=cwd)

    def packages(self):
        """Each with its version, or with the place that it came from."""
        return set(self.uv("pip", "freeze").splitlines())

    def site_packages(self):
        return next(self.venv.glob("lib/*/site-packages")).resolve()

    def files_of_the_plugin(self):
        return [*self.venv.rglob("*s2sdm*")]

    def compare(self, out, methods, flags):
        command = f"compare data --out {out} --seeds 1 --methods {methods} -- {MODEL} {flags}"
        self.run("s2sdm", *command.split())
        return json.loads((self.folder / out / "results.json").read_text("utf-8"))["runs"]

    def check_other_methods(self):
        """After `check_main_job`. Each method calls torch in ways of its own."""
        methods = "dm-paper,switchout,raml,reinforce,rdrop,simcut"
        runs = self.compare("others", methods, "--max-update 4")
        assert {run["method"] for run in runs if run["test"]} == {"mle", *methods.split(",")}

    def prepare(self):
        self.run("python", "-m", "fairseq_s2sdm.text.demo_corpus", "corpus")
        for language in ("de", "en"):
            for file in (self.folder / f"corpus/{split}.{language}" for split in ("valid", "test")):
                file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:30]))
        splits = [f"--{split}=corpus/{split}" for split in ("train", "valid", "test")]
        self.run("s2sdm", "prepare", "-s", "de", "-t", "en", "--out", "data", *splits)

    def check_that_it_runs(self):
        """From raw text to a model folder, and a page of its translations' scores."""
        self.prepare()
        self.run("s2sdm", *f"train data --out model -- {MODEL} --max-update 4".split())
        self.run("s2sdm", "analyse", "model", "--data", "data", "--beam", "1", "--out", "page.html")
        assert "image/svg" in (self.folder / "page.html").read_text("utf-8")

    def check_main_job(self):
        """From raw text to a report, then fairseq's own decoding of a matched checkpoint."""
        self.prepare()
        runs = self.compare("out", "dm", "--max-update 150 --dm-augmenter-warmup 50 --dropout 0")
        (matched,) = (run for run in runs if run["method"] == "dm")
        assert matched["test"]["bleu"] > 15
        assert "image/svg" in (self.folder / "out/report.html").read_text("utf-8")

        checkpoint = Path("out", matched["checkpoint"])
        assert "BLEU4" in self.run("fairseq-generate", "data", "--path", checkpoint, "--cpu")
        line = (self.folder / "corpus/test.de").read_text("utf-8").splitlines()[0]
        assert self.run("s2sdm", "translate", checkpoint, stdin=line).strip()


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
