"""A virtual environment outside the checkout, and the main job run from it."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path


class Environment:
    def __init__(self, folder, python, *existing):
        assert shutil.which(python), f"{python} must be on the PATH"
        self.folder, self.venv = folder, folder / "venv"
        self.run(python, "-m", "venv", self.venv)
        self.pip("install", "pip<24.1")
        self.pip("install", *existing)

    def run(self, *command, stdin=None):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables["PATH"] = f"{self.venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
        result = subprocess.run(
            list(map(str, command)),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=self.folder,
            env={**variables, "OMP_NUM_THREADS": "1"},
            check=False,
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
        return result.stdout

    def pip(self, *arguments):
        return self.run("python", "-m", "pip", *arguments)

    def versions(self):
        listed = json.loads(self.pip("list", "--format", "json"))
        return {package["name"]: package["version"] for package in listed}

    def files_of_the_plugin(self):
        return [*self.venv.rglob("*s2sdm*")]

    def compare(self, out, methods, flags):
        model = "--encoder-embed-dim 64 --encoder-ffn-embed-dim 64 --max-tokens 500 --cpu"
        command = f"compare data --out {out} --seeds 1 --methods {methods} -- {model} {flags}"
        self.run("s2sdm", *command.split())
        return json.loads((self.folder / out / "results.json").read_text("utf-8"))["runs"]

    def check_other_methods(self):
        """After `check_main_job`. Each method calls torch in ways of its own."""
        methods = "dm-paper,switchout,raml,reinforce,rdrop,simcut"
        runs = self.compare("others", methods, "--max-update 4")
        assert {run["method"] for run in runs if run["test"]} == {"mle", *methods.split(",")}

    def check_main_job(self):
        """From raw text to a report, then fairseq's own decoding of a matched checkpoint."""
        self.run("python", "-m", "fairseq_s2sdm.text.demo_corpus", "corpus")
        splits = [f"--{split}=corpus/{split}" for split in ("train", "valid", "test")]
        self.run("s2sdm", "prepare", "-s", "de", "-t", "en", "--out", "data", *splits)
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
