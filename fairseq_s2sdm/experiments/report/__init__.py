"""report.html: one file, with no script and nothing to fetch."""

import logging

# Importing fairseq sets the root logger to INFO, which would show matplotlib's routine messages.
logging.getLogger("matplotlib").setLevel(logging.WARNING)
