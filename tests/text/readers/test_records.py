import gzip
import json

import pytest

from fairseq_s2sdm import UserError, files
from tests.text.readers.reading import PAIRS, read

FLAT = [{"en": target, "id": n, "de": source} for n, (source, target) in enumerate(PAIRS)]
NESTED = [{"id": n, "translation": {"en": t, "de": s}} for n, (s, t) in enumerate(PAIRS)]
STATED = [
    {"source": {"lang": "en", "text": target}, "target": {"lang": "de", "text": source}}
    for source, target in PAIRS
]


def lines(records, **style):
    return "".join(json.dumps(record, **style) + "\r\n\n" for record in records)


@pytest.mark.parametrize("name", ["a.json", "a.JSONL", "a.txt", "a.jsonl.gz"])
@pytest.mark.parametrize("records", [FLAT, NESTED, STATED])
@pytest.mark.parametrize("write", [lines, json.dumps, lambda records: lines(records, indent=2)])
def test_records(tmp_path, name, records, write):
    content = write(records).encode("utf-8-sig")
    assert read(tmp_path, gzip.compress(content) if "gz" in name else content, name) == PAIRS


@pytest.mark.parametrize(
    "document",
    [
        {"version": 1, "tags": ["news"], "data": NESTED},
        {"features": [{"name": "translation"}], "rows": [{"row": record} for record in NESTED]},
        {"en": [target for _, target in PAIRS], "de": [source for source, _ in PAIRS]},
        {key: {str(n): record[key] for n, record in enumerate(FLAT)} for key in FLAT[0]},
        {f"s{n}": record for n, record in enumerate(FLAT)},
        {"columns": ["en", "de"], "index": [0, 1, 2, 3], "data": [pair[::-1] for pair in PAIRS]},
        PAIRS,
    ],
)
def test_the_shapes_of_one_document(tmp_path, document):
    assert read(tmp_path, json.dumps(document), "a.json") == PAIRS


def test_a_record_that_lacks_a_language_is_left_out(tmp_path):
    gaps = [{"en": "Alone"}, {"en": "Null", "de": None}, {"en": "NaN", "de": float("nan")}]
    assert read(tmp_path, lines(gaps + FLAT), "a.jsonl") == PAIRS


def test_a_document_on_one_line_may_be_longer_than_a_line_of_text(tmp_path):
    content = json.dumps({"about": "x" * files.MAX_LINE_BYTES, "data": FLAT})
    assert read(tmp_path, content, "a.json") == PAIRS


def test_a_nested_key_is_chosen_by_its_end(tmp_path):
    assert read(tmp_path, lines(NESTED), "a.json", ["de", "translation.en"], ("x", "y")) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"de": "Ja", "en": "Yes"}\n{"de": "Nein", "en": ', "line 2, is not JSON"),
        ('{"de": "Ja", "en": "Yes"}\n{"de": "Maß"}'.encode("cp1252"), "line 2, is not UTF-8"),
        ('{"de": "Ja \\ud83d", "en": "Yes"}', "half of a character"),
        ('{"de": ["Ja", "Nein"], "en": ["Yes"]}', "de has 2, en has 1"),
        (json.dumps({"train": FLAT, "test": FLAT}), r"several lists \(train, test\)"),
        (lines([{"a": "Ja", "b": "Yes"}] * 2), "--columns .* 1: 'a', 2: 'b'"),
        (lines([{"de": "Na gut", "en": ["Good", "Fine"]}] * 2), "2 columns for en"),
        (lines({f"key {n}": "Ja"} for n in range(1001)), "limit of 1,000 columns"),
        (lines([{"de": "Ja", "en": "y" * 1_000_001}]), "limit of 1,000,000 characters"),
        ("[" * 100_000, "nested deeper"),
        ('{"a":' * 30 + "1" + "}" * 30, "nested deeper"),
        ("", "no row with two cells"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, "a.json")


@pytest.mark.parametrize("name", ["a.json.gz", "a.tmx.gz", "a.xlsx.gz"])
def test_the_limit_on_size_counts_unzipped_bytes(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(UserError, match="limit of 100,000 bytes"):
        read(tmp_path, gzip.compress(b"<tmx>" + b" " * 100_000), name)
