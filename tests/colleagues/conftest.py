"""A model that translates word for word, so that every right answer is known."""

import threading
from pathlib import Path

import pytest
import waitress

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.colleagues.drafts import Drafter
from fairseq_s2sdm.colleagues.server import create_app
from fairseq_s2sdm.text.habits import habits_in
from fairseq_s2sdm.translating import translator
from fairseq_s2sdm.translating.card import Card, Score
from tests.translating.test_keeping import Scripted, data, word_for_word  # noqa: F401

WORD_LIST = {"en": ["house", "house", "to run"], "twi": ["fie", "ɔdan", "tu mmirika"]}


def two_ways(source):
    return [first := word_for_word(source), first.replace("obarima", "papa")]


@pytest.fixture
def model(data, tmp_path, monkeypatch):  # noqa: F811
    """Its folder is `model`, in the working folder."""
    scripted = Scripted(data, habits_in(data), two_ways, word_for_word)
    monkeypatch.setattr(translator, "Ensemble", lambda *_: scripted)
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    Card({"en-twi": Score("test", 200, 47.25, "It gives the gist.")}, WORD_LIST).save(Path("model"))
    return scripted


@pytest.fixture
def translate(model, capsys):
    def run(flags):
        main(["translate", "model", *flags.split()])
        return capsys.readouterr().out

    return run


@pytest.fixture
def drafter(model, tmp_path):
    return Drafter.open(Translator("model"), Path("model"), [], tmp_path / "memory.csv")


@pytest.fixture
def serve(drafter):
    """Starts a real server on loopback, and gives its address."""
    servers = []

    def start(key=None):
        server = waitress.create_server(
            create_app(drafter, key), host="127.0.0.1", port=0, threads=20
        )
        servers.append((server, thread := threading.Thread(target=server.run, daemon=True)))
        thread.start()
        return f"http://127.0.0.1:{server.effective_port}/"

    yield start
    for server, thread in servers:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda own=server: own.asyncore.close_all(own._map))
        thread.join(5)
