"""`fairseq-train` or `fairseq-generate`, for runs whose --user-dir is the user's own.

fairseq takes one --user-dir. Running this as a module imports our package, which registers it:

    python -m fairseq_s2sdm.training.with_plugin train DATA --user-dir THEIRS ...
"""

import importlib
import sys

if __name__ == "__main__":
    importlib.import_module(f"fairseq_cli.{sys.argv.pop(1)}").cli_main()
