import copy
import logging
import os
from types import SimpleNamespace

import pytest
import torch
from omegaconf import basecontainer

torch.set_num_threads(1)  # as in the commands that the tests start, so that results agree exactly
os.environ["OMP_NUM_THREADS"] = "1"  # or `train` takes every core, and fights the other workers


def copy_without_parent(node):
    parent = node._get_parent()
    return copy.deepcopy(node, {id(parent): parent})


# To assign a node, omegaconf 2.0 copies its whole tree and then drops all but the node. That takes
# a second of each set of flags that a test parses. Commands that the tests start are not patched.
basecontainer.copy = SimpleNamespace(deepcopy=copy_without_parent)


@pytest.fixture(autouse=True)
def log_reaches_pytest():
    """A command, run by an earlier test or fixture, points our logger at its standard error."""
    logger = logging.getLogger("fairseq_s2sdm")
    logger.handlers, logger.propagate = [], True
