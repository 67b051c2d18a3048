import gzip

import pytest

from fairseq_s2sdm import UserError, files
from fairseq_s2sdm.text.text import read_lines


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.de", "Eins\nZwei\nGröße\n".encode("cp1252"), r"a.de, line 3, is not UTF-8"),
        ("a.de.gz", gzip.compress(b"Eins\n\xff\n"), r"a.de.gz, line 2, is not UTF-8"),
        ("a.de", "Eins\n".encode("utf-16"), r"a.de, line 1, is not UTF-8"),
        ("a.de", "Eins\n".encode("utf-16-le"), r"a.de, line 1, holds null bytes"),
        ("a.de", b"Eins\rZwei\rDrei\r", "CR alone"),
        ("a.de.gz", gzip.compress(b"Eins\n" * 99)[:-9], "not a whole gzip file"),
        ("a.de", b"Eins\n" + b"a" * 1_000_001, r"line 2, is over the limit of 1,000,000 bytes"),
    ],
    ids=["cp1252", "gzipped", "utf-16", "utf-16 unmarked", "cr", "cut gzip", "long line"],
)
def test_unreadable_text_is_refused_by_file_and_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_lines(tmp_path / name)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="limit of 1,000,000,000 bytes"):
        read_lines(tmp_path / "huge")


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINES"])
def test_the_limits_apply_after_unzipping(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 500)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\n" * 501))
    with pytest.raises(UserError, match="limit of 500"):
        read_lines(tmp_path / "a.gz")
