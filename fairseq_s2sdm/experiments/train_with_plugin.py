"""`fairseq-train` with this package already imported, for runs whose --user-dir is the user's own.

fairseq takes one --user-dir. Running this as a module imports our package, which registers it.
"""

from fairseq_cli.train import cli_main

if __name__ == "__main__":
    cli_main()
