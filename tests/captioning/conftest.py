import logging

import pytest

from tests.captioning import scenes


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return scenes.prepared(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return scenes.write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(autouse=True)
def logging_as_it_was():
    """A command points our logger at the standard error of the test that ran it."""
    yield
    logger = logging.getLogger("fairseq_s2sdm")
    logger.handlers, logger.propagate = [], True
