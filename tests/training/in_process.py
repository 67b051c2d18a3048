"""A run's commands in the test's own process, which spares each the import of fairseq."""

import logging
import runpy
import sys
from pathlib import Path

from fairseq import checkpoint_utils
from fairseq_cli import train

from fairseq_s2sdm.training.processes import Supervisor

LAYOUT = "%(asctime)s | %(levelname)s | %(name)s | %(message)s\n", "%Y-%m-%d %H:%M:%S"


def run_commands_here(monkeypatch, caplog):
    """Returns the list to which each command is added as it starts."""
    started = []
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)

    def run(supervisor, command, *, on_line, **_):
        started.append(command)
        handler, layout = logging.Handler(), logging.Formatter(*LAYOUT)
        handler.emit = lambda record: on_line(layout.format(record), lambda: 0.0)
        logging.root.addHandler(handler)
        try:
            if Path(command[0]).name == "fairseq-train":
                vars(checkpoint_utils.save_checkpoint).clear()  # it keeps the best score
                monkeypatch.setattr(sys, "argv", command)
                train.cli_main()
            else:  # python -m MODULE FOLDER
                monkeypatch.setattr(sys, "argv", command[2:])
                runpy.run_path(sys.modules[command[2]].__file__, run_name="__main__")
        finally:
            logging.root.removeHandler(handler)
        return True

    monkeypatch.setattr(Supervisor, "run", run)
    return started
