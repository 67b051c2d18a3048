import gzip
import json
import os
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from unittest.mock import Mock
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from libretranslatepy import LibreTranslateAPI

from fairseq_s2sdm.cli import serve as serve_command
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.colleagues.memory import Memory
from fairseq_s2sdm.colleagues.server import MAX_CHARACTERS, MAX_REQUEST_BYTES, create_app
from tests.commands import BIN
from tests.text.preparing import full_disk

ASKED = {"q": "The man paid.", "source": "en", "target": "twi"}
PAIR = {"source": "The man paid.", "target": "Ɔtuaeɛ."}
KEY = "a key that is long enough"


@pytest.fixture
def client(drafter):
    return create_app(drafter).test_client()


def post(address, record):
    headers = {"Content-Type": "application/json"}
    with urlopen(Request(address, json.dumps(record).encode(), headers)) as response:
        return json.load(response)


def test_a_published_client_of_libretranslate_works(serve):
    address = serve(KEY)
    theirs = LibreTranslateAPI(address, KEY)
    assert theirs.translate("The man paid.\r\n\r\nhouse", "en", "tw") == "no obarima tuaa.\n\nfie"
    assert theirs.languages() == [
        {"code": "en", "name": "English", "targets": ["twi"]},
        {"code": "twi", "name": "Twi", "targets": []},
    ]
    for key in (None, "ɔther"):
        with pytest.raises(HTTPError, match="403"):
            LibreTranslateAPI(address, key).translate("house", "en", "twi")


def test_lists_alternatives_and_markup(client):
    asked = ASKED | {"q": ["The man paid.", "house"], "source": "auto", "alternatives": 9}
    assert client.post("/translate", json=asked).json == {
        "translatedText": ["no obarima tuaa.", "fie"],
        "alternatives": [["no papa tuaa."], ["ɔdan"]],
        "detectedLanguage": [{"confidence": 0, "language": "en"}] * 2,
    }
    markup = 'The man <p title="the man">Esi &amp; Yaw <b>paid</b> and met.</p><code>the man</code>'
    assert client.post("/translate", data=ASKED | {"q": markup, "format": "html"}).json == {
        "translatedText": 'no obarima <p title="the man">Esi &amp; Yaw <b>tuaa</b> ne hyiaa.</p>'
        "<code>the man</code>"
    }


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"q": None}, 400, "q must be given"),
        ({"q": ["a", 1]}, 400, "q must be given"),
        ({"source": "twi"}, 400, "source must be en"),
        ({"target": None}, 400, "target must be twi"),
        ({"format": "pdf"}, 400, "format must be"),
        ({"alternatives": -1}, 400, "whole number"),
        ({"q": ["a"] * MAX_CHARACTERS}, 413, "limit of 20,000 characters"),
    ],
)
def test_a_bad_request_is_refused_before_the_model_sees_it(client, model, change, status, message):
    response = client.post("/translate", json=ASKED | change)
    assert (response.status_code, model.read) == (status, [])
    assert message in response.json["error"]


@pytest.mark.parametrize("kind", ["text", "html"])
@pytest.mark.parametrize(
    "text", ["", " ", "\0a\x0c\ud800\uffff", "<!-- a -->b", "</div><html>", "<html>"]
)
def test_odd_text_is_no_fault_of_the_server(client, text, kind):
    assert client.post("/translate", json=ASKED | {"q": text, "format": kind}).status_code < 500


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://localhost:8000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.org", "Origin": "http://example.org", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_another_sites_page_can_neither_translate_nor_approve(client, drafter, headers):
    for path, fields in (("/translate", ASKED), ("/approve", PAIR)):
        assert client.post(path, data=fields, headers=headers).status_code == 403
    assert not drafter.memory.paths[0].exists()
    assert client.post("/approve", data=PAIR, headers={"Origin": "http://localhost"}).json == {}


def test_with_a_key_only_the_empty_page_and_the_languages_are_open(drafter):
    app = create_app(drafter, KEY)
    rules = [rule for rule in app.url_map.iter_rules() if not rule.arguments]
    statuses = {
        rule.rule: app.test_client()
        .open(rule.rule, method=max(rule.methods - {"OPTIONS"}))
        .status_code
        for rule in rules
    }
    assert {path for path, status in statuses.items() if status != 403} == {"/", "/languages"}


def test_an_approval_that_cannot_be_written_is_not_confirmed(client, monkeypatch):
    monkeypatch.setattr("fairseq_s2sdm.colleagues.server.logger", Mock())  # pytest logs to a file
    with full_disk(5):
        response = client.post("/approve", json=PAIR)
    assert response.status_code == 503
    assert client.post("/translate", json=ASKED).json["translatedText"] == "no obarima tuaa."


def test_a_refused_file_is_called_by_its_own_name(client):
    response = client.post("/lines", data={"file": (BytesIO(b"%PDF-1.4"), "../report.pdf")})
    assert response.json["error"].startswith("../report.pdf is a PDF.")


def test_an_upload_is_never_unzipped_as_plain_text(client):
    response = client.post("/lines", data={"file": (BytesIO(gzip.compress(b"The man")), "a.GZ")})
    assert response.json["error"].startswith("a.GZ is an archive.")


def test_twenty_users_at_once_get_their_own_answers(serve, drafter):
    address = serve()

    def work(user):
        source = f"The man paid {100 + user}."
        before = post(f"{address}drafts", {"lines": [source]})[0][0]["translations"][0]["text"]
        post(f"{address}approve", {"source": source, "target": f"Ɔtuaa {user}."})
        return before, LibreTranslateAPI(address).translate(source, "en", "twi")

    with ThreadPoolExecutor(20) as users:
        found = list(users.map(work, range(20)))
    assert found == [(f"no obarima tuaa {100 + user}.", f"Ɔtuaa {user}.") for user in range(20)]
    assert len(Memory(drafter.memory.paths, drafter.languages).pairs) == 20


@pytest.mark.slow
def test_the_command_prints_its_address_and_keeps_approvals_beside_the_model(tmp_path):
    stored = Path(__file__).parents[1] / "formats"
    model = shutil.copytree(stored / "export_v1", tmp_path / "model")
    source, target = (
        (stored / f"data_v1/raw/train.{side}").read_text("utf-8").split("\n")[0]
        for side in ("de", "en")
    )
    command, environment = (
        [BIN / "s2sdm", "serve", model, "--port", "0"],
        os.environ | {"S2SDM_KEY": ""},
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            printed = server.stdout.readline() + server.stdout.readline()
            address = re.search(r"Open (http://127\.0\.0\.1:\d+/)\n", printed)[1]
            assert LibreTranslateAPI(address).translate(source, "de", "en") == target.lower()
            post(f"{address}approve", {"source": source, "target": "Corrected."})
            # The answer comes though no byte of the body is sent.
            connection = HTTPConnection(urlsplit(address).netloc, timeout=30)
            connection.request("POST", "/lines", None, {"Content-Length": MAX_REQUEST_BYTES + 1})
            assert connection.getresponse().status == 413
        finally:
            server.kill()
    assert Memory([tmp_path / "model.memory.csv"], ["de", "en"]).pairs == {source: "Corrected."}
    assert len(list(model.iterdir())) == len(list((stored / "export_v1").iterdir()))


def test_beyond_loopback_there_is_always_a_key(model, monkeypatch, capsys):
    """The socket is bound to loopback, and the server is never run."""
    monkeypatch.delenv("S2SDM_KEY", raising=False)
    monkeypatch.setattr(
        serve_command, "_listening", lambda *_: socket.create_server(("127.0.0.1", 0))
    )
    monkeypatch.setattr("waitress.create_server", created := Mock())
    main(["serve", "model", "--host", "0.0.0.0"])
    key = capsys.readouterr().out.partition("#key=")[2].strip()
    client = created.call_args.args[0].test_client()
    assert client.post("/translate", json=ASKED).status_code == 403
    assert client.post("/translate", json=ASKED | {"api_key": key}).status_code == 200
