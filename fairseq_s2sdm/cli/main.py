"""Finds the subcommand, parses its arguments and runs it."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from fairseq_s2sdm.errors import UserError

COMMANDS = {
    "prepare": "turn raw parallel text into a data folder for fairseq",
    "train": "train a translator with distribution matching",
    "translate": "translate raw text, line for line",
    "compare": "train several methods on the same data and report which is ahead",
    "paraphrase": "show the paraphrases that a checkpoint's augmenters have learnt",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    overview = argparse.ArgumentParser(
        prog="s2sdm", description="Distribution matching for fairseq."
    )
    subcommands = overview.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subcommands.add_parser(name, help=summary)
    name = overview.parse_args(words[:1]).command

    command = importlib.import_module(f"fairseq_s2sdm.cli.{name}")
    parser = argparse.ArgumentParser(
        prog=f"s2sdm {name}", description=command.__doc__, allow_abbrev=False
    )
    command.add_arguments(parser)
    own, passed_on = words[1:], []
    # A command that sets a default for `fairseq_flags` receives there whatever follows `--`.
    if parser.get_default("fairseq_flags") is not None and "--" in own:
        own, passed_on = own[: own.index("--")], own[own.index("--") + 1 :]
    try:
        command.run(parser.parse_args(own, argparse.Namespace(fairseq_flags=passed_on)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Stop Python from flushing to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        sys.exit(f"s2sdm {name}: {error}")
