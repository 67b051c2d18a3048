"""Runs a command, and kills it and its children as soon as standard input closes.

Whoever starts this script holds the other end of that pipe, so the command cannot outlive them,
however they die. It runs as a file and imports nothing of the package, to start at once.
"""

import os
import signal
import subprocess
import sys
import threading


def kill_group_at_end_of_input() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=kill_group_at_end_of_input, daemon=True).start()
    # The command inherits the lock on its run's folder, and holds it to its last breath.
    status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)
    if status < 0:
        print(f"Killed by {signal.Signals(-status).name}", flush=True)
    sys.exit(bool(status))
