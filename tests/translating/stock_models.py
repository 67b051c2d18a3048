"""Two tiny translators that stock fairseq trains on the demo corpus, each once a process."""

import functools
import re

import sentencepiece
from fairseq.options import get_preprocessing_parser
from fairseq_cli import preprocess

from fairseq_s2sdm.text.demo_corpus import generate
from fairseq_s2sdm.text.preparation import PrepareOptions, prepare
from tests.commands import run
from tests.text.preparing import write_sides

CORPUS = generate()
SOURCES, REFERENCES = (list(side) for side in zip(*CORPUS["test"][:20], strict=True))
TRAINING = (
    "--encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 32 --decoder-embed-dim 32 "
    "--encoder-ffn-embed-dim 64 --decoder-ffn-embed-dim 64 --encoder-attention-heads 2 "
    "--decoder-attention-heads 2 --arch transformer --dropout 0 --optimizer adam --lr 0.005 "
    "--batch-size 32 --disable-validation --num-workers 0 --cpu --max-source-positions 40"
)


@functools.cache
def on_prepared_data(base):
    """Moses and BPE. The folder has data/ and run/, and training ran in it with relative paths."""
    (folder := base / "on-prepared-data").mkdir()
    corpus = {**CORPUS, "test": CORPUS["test"][:20]}
    prepare(corpus, PrepareOptions("de", "en", vocab_size=300), folder / "data")
    run("fairseq-train", "data", *f"{TRAINING} --max-epoch 8 --save-dir run".split(), cwd=folder)
    return folder


@functools.cache
def on_sentencepiece_data_bin(base):
    """Nothing of ours has a part in it, but for the repairs that let fairseq run."""
    (folder := base / "on-sentencepiece-data-bin").mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line for pair in CORPUS["train"] for line in pair),
        model_prefix=str(folder / "pieces"),
        vocab_size=150,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_file=str(folder / "pieces.model"))
    flags = ["-s", "de", "-t", "en", "--destdir", str(folder / "data")]
    for split, pairs in {**CORPUS, "test": CORPUS["test"][:20]}.items():
        pieces = [[" ".join(model.encode(line, out_type=str)) for line in pair] for pair in pairs]
        flags += [f"--{split}pref", str(write_sides(folder / split, pieces))]
    preprocess.main(get_preprocessing_parser().parse_args(flags))
    run("fairseq-train", "data", *f"{TRAINING} --max-epoch 4 --save-dir run".split(), cwd=folder)
    return folder


def detokenised(result):
    """The D- lines of fairseq-generate or fairseq-interactive, in input order."""
    found = re.findall(r"^D-(\d+)\t\S+\t(.*)$", result.stdout, re.MULTILINE)
    return [text for _, text in sorted(found, key=lambda line: int(line[0]))]
