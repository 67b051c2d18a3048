"""The `s2sdm` command: a file a subcommand, each with `add_arguments` and `run`."""
