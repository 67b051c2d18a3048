"""The start of the `s2sdm` command, which must also run before fairseq is imported.

Importing `fairseq_s2sdm` registers it with fairseq, which takes seconds. Listing the commands
should not, so the list lives outside that package.
"""

import argparse
import gc
import importlib.util
import sys

COMMANDS = {
    "prepare": "turn raw parallel text, or captions, into a data folder for fairseq",
    "train": "train a model with distribution matching",
    "translate": "translate raw text, a Word document or subtitles",
    "serve": "translate and correct on a web page, or through LibreTranslate's API",
    "export": "write a model in another library's format, to deploy it",
    "compare": "train several methods on the same data and report which is ahead",
    "paraphrase": "show the paraphrases that a checkpoint's augmenters have learnt",
    "rescore": "rerank n-best lists with a model or an ensemble",
    "analyse": "plot BLEU by sentence length and word rarity, and the encoder's vectors",
    "features": "turn photos into grids of CNN features, or import such features",
    "caption": "caption new photos",
    "score": "score translations or captions, or test two systems against each other",
}


def main() -> None:
    overview = argparse.ArgumentParser(
        prog="s2sdm",
        description="Distribution matching for fairseq.",
        epilog="`s2sdm COMMAND --help` lists a command's flags.",
    )
    subcommands = overview.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subcommands.add_parser(name, help=summary)
    overview.parse_args(sys.argv[1:2] or ["--help"])  # it exits unless a command is named
    if importlib.util.find_spec("fairseq") is None:
        sys.exit("s2sdm: fairseq is not installed. Run: uv pip install fairseq==0.12.2")

    # The imports make some 400,000 objects that last, and searching them for garbage, then and
    # at the exit, would take a quarter of a short command's time.
    gc.disable()
    from fairseq_s2sdm.cli.main import main as run_command

    gc.freeze()
    gc.enable()
    run_command(sys.argv[1:])
