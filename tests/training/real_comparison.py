"""The one real comparison that the tests share, on data and a model made by stock tools."""

import fcntl
import json
import os
import subprocess
import time

import sentencepiece
import torch

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.demo_corpus import generate
from tests.commands import BIN, run

MARKUP, UNSEEN = "<u>", "Ω"
START, WARM_UP, UPDATES = 10, 10, 90  # from so poor a start, the warm-up alone cannot score well
SMALL_MODEL = (
    "--arch transformer --encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 48"
    " --encoder-ffn-embed-dim 64 --encoder-normalize-before --decoder-normalize-before"
    " --encoder-attention-heads 2 --decoder-attention-heads 2 --dropout 0"
)
TRAINING = (
    "--max-tokens 400 --label-smoothing 0.1 --adam-betas (0.9,0.98) --clip-norm 1"
    " --warmup-updates 5 --validate-interval-updates 30"
)
# Its model is not the checkpoint's, which only fairseq-train can find out.
BROKEN_METHOD = "methods:\n  broken: {base: mle, encoder-ffn-embed-dim: 8}\n"


def preprocess_with_stock_tools(folder):
    """Every sentence holds markup, and one held-out reference a letter that training lacks."""
    corpus = {}
    for split, pairs in generate().items():
        for language, lines in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
            corpus[f"{split}.{language}"] = [f"{MARKUP} {line}" for line in lines]
    corpus["valid.en"][0] += UNSEEN
    corpus["test.en"][0] += UNSEEN
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus["train.de"] + corpus["train.en"]),
        model_prefix=folder / "pieces",
        model_type="bpe",
        vocab_size=400,
        character_coverage=1,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "pieces.model"))
    for name, lines in corpus.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        encoded = "".join(" ".join(row) + "\n" for row in pieces.encode(lines, out_type=str))
        (folder / f"sp.{name}").write_text(encoded, encoding="utf-8")
    splits = [f"--{split}pref=sp.{split}" for split in ("train", "valid", "test")]
    run("fairseq-preprocess", "-s", "de", "-t", "en", "--destdir", "bin", *splits, cwd=folder)


def arguments(plain, folder, *own, out=None):
    return [
        *("compare", f"{plain}/bin", f"--out={out or folder / 'out'}", "--seeds=1", *own),
        "--methods=broken,dm",  # so that dm has to go on after a failure
        *(f"--from={folder}/start/checkpoint_last.pt", f"--config={folder}/methods.yaml"),
        *(f"--sentencepiece-model={plain}/pieces.model", f"--references={plain}/test.en"),
        *f"-- {TRAINING} --max-update {UPDATES} --dm-augmenter-warmup {WARM_UP}".split(),
    ]


def kill_and_resume(plain, folder):
    """Does mle by its index, is killed during dm, and resumes. seen.json has what happened."""
    training = f"--optimizer adam --lr 0.01 --max-tokens 400 --max-update {START} --num-workers 0"
    flags = f"{SMALL_MODEL} {training} --disable-validation --no-epoch-checkpoints".split()
    run("fairseq-train", plain / "bin", *flags, "--save-dir", folder / "start")
    (folder / "methods.yaml").write_text(BROKEN_METHOD)

    main(arguments(plain, folder, "--run=1"))
    runs = folder / "out" / "runs"
    after_index = {str(file): file.stat().st_mtime_ns for file in runs.rglob("*") if file.is_file()}

    last = kill_at_first_checkpoint([BIN / "s2sdm", *arguments(plain, folder)], runs)
    killed_at = torch.load(last)["optimizer_history"][-1]["num_updates"]
    os.truncate(last, last.stat().st_size // 2)

    resumed = run("s2sdm", *arguments(plain, folder), check=False)
    seen = {"after_index": after_index, "killed_at": killed_at, "status": resumed.returncode}
    seen |= {"stdout": resumed.stdout, "stderr": resumed.stderr}
    (folder / "seen.json").write_text(json.dumps(seen))


def kill_at_first_checkpoint(command, runs):
    """Kills the parent alone, and returns dm's last checkpoint once no child holds its folder."""
    with subprocess.Popen(command, env={**os.environ, "OMP_NUM_THREADS": "1"}) as process:
        try:
            while not any("Saved checkpoint" in log.read_text() for log in runs.glob("dm*/*.log")):
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.kill()
    (folder,) = runs.glob("dm*")
    with (folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    return folder / "checkpoints" / "checkpoint_last.pt"
