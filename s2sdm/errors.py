from pathlib import Path


class UserError(SystemExit, ValueError):
    """A setting or an input that cannot work. The message names it and says what would.

    Programs catch it as a `ValueError`. Uncaught, under fairseq's commands as under ours, it ends
    the process with status 1 and its message alone, because it is also a `SystemExit`.
    """


def refuse_newer_format(name: Path | str, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{name} has format version {version}, and this fairseq-s2sdm reads up to version "
            f"{newest}. Upgrade fairseq-s2sdm."
        )
