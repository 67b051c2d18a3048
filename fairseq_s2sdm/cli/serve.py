"""Serve a page on which to translate and correct, and LibreTranslate's API.

Beyond this machine it needs a key: S2SDM_KEY, or else a new one, which it prints.
"""

import argparse
import logging
import os
import secrets
import socket
from pathlib import Path
from urllib.parse import quote

from fairseq_s2sdm.cli.options import add_text_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.colleagues import extra
from fairseq_s2sdm.colleagues.drafts import Drafter
from fairseq_s2sdm.colleagues.memory import is_writable
from fairseq_s2sdm.translating.translator import Translator
from s2sdm.errors import UserError

THREADS = 32  # so that the page loads and approves while others wait for the model
SHORTEST_KEY = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder, an export or a checkpoint")
    add("--port", type=int, default=5000, metavar="N", help="default: 5000; 0 takes a free one")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="0.0.0.0 lets other machines in")
    add(
        "--memory",
        action="append",
        type=Path,
        metavar="FILE",
        help="a table of approved pairs. Approvals go to the last if it is .csv or .tsv, and else "
        "to MODEL.memory.csv",
    )
    add("--data", type=Path, metavar="DIR", help="the data folder, if it has moved since training")
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    waitress, _ = extra("waitress"), extra("flask")
    from fairseq_s2sdm.colleagues.server import LOOPBACK, MAX_REQUEST_BYTES, create_app

    key = os.environ.get("S2SDM_KEY") or (
        None if args.host in LOOPBACK else secrets.token_urlsafe()
    )
    if key and len(key) < SHORTEST_KEY:
        raise UserError(f"S2SDM_KEY needs at least {SHORTEST_KEY} characters")
    tables = args.memory or []
    with _listening(args.host, args.port) as listener:
        translator = Translator(args.model, args.data, options=text_options(args))
        is_named = tables and is_writable(tables[-1])
        approved = tables.pop() if is_named else _beside(args.model, translator)
        if not os.access(approved.resolve().parent, os.W_OK):
            raise UserError(
                f"approvals cannot be written to {approved}. Name a .csv with --memory."
            )
        drafter = Drafter.open(translator, args.model, tables, approved)
        logging.getLogger("fairseq_s2sdm.text").setLevel(logging.ERROR)  # it logs every reading
        limits = {"threads": THREADS, "max_request_body_size": MAX_REQUEST_BYTES}
        server = waitress.create_server(create_app(drafter, key), sockets=[listener], **limits)
        host = socket.gethostname() if args.host in ("0.0.0.0", "::") else args.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        print(f"Approved pairs: {len(drafter.memory.pairs):,}. New ones go to {approved}")
        print(f"Open {address}{f'#key={quote(key)}' if key else ''}", flush=True)
        server.run()


def _beside(model: Path, translator: Translator) -> Path:
    """Never inside the model folder, which is made to be shared."""
    folder = model.resolve() if model.is_dir() else model.resolve().parent
    data, name = translator.data, folder.name
    if len(translator.model.tags.languages) > 2:  # a table holds two
        name += f".{'-'.join(sorted((data.source_lang, data.target_lang)))}"
    return folder.parent / f"{name}.memory.csv"


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on --host {host} --port {port}: {error}") from None
