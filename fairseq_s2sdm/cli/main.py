"""Parses a subcommand's arguments and runs it. The launcher lists the subcommands."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from s2sdm.errors import UserError

INTERRUPTED = 130


class _Once(argparse.Action):
    """Takes the place of argparse's `store`, under which a repeated flag drops its first value."""

    is_given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if self.is_given and getattr(namespace, self.dest) != values:
            raise UserError(f"{option_string} is given twice, with different values. Give it once.")
        self.is_given = True
        setattr(namespace, self.dest, values)


def main(words: Sequence[str]) -> None:
    """`words` start with the name of a subcommand."""
    name, *own = words
    command = importlib.import_module(f"fairseq_s2sdm.cli.{name}")
    parser = argparse.ArgumentParser(
        prog=f"s2sdm {name}", description=command.__doc__, allow_abbrev=False
    )
    parser.register("action", None, _Once)
    command.add_arguments(parser)
    passed_on: list[str] = []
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
