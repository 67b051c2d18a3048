import logging
import os
from unittest import mock

import pytest
import torch

torch.set_num_threads(1)  # as in the commands that the tests start, so that results agree exactly
os.environ["OMP_NUM_THREADS"] = "1"  # or `train` takes every core, and fights the other workers


@pytest.fixture(autouse=True, scope="session")
def plain_arithmetic():
    """So that a seeded run in this process is the same on a processor of any kind."""
    with mock.patch("fairseq_s2sdm.speed.arithmetic._has", return_value=False):
        yield


@pytest.fixture(autouse=True)
def log_reaches_pytest():
    """A command, run by an earlier test or fixture, points our logger at its standard error."""
    for logger in map(logging.getLogger, ("s2sdm", "fairseq_s2sdm")):
        logger.handlers, logger.propagate = [], True
    logging.getLogger("fairseq_s2sdm.text").setLevel(logging.NOTSET)  # `serve` quietens it
