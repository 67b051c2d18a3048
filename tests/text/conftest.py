import logging

import pytest


@pytest.fixture(autouse=True)
def restored_logger():
    """A command points our log at the test's standard error, which closes with the test."""
    logger = logging.getLogger("fairseq_s2sdm")
    before = logger.handlers[:], logger.propagate
    yield
    logger.handlers, logger.propagate = before
