import itertools

import pytest

from fairseq_s2sdm import UserError, files
from fairseq_s2sdm.translating import nbest
from fairseq_s2sdm.translating.nbest import read_nbest

MOSES = (
    "1 ||| a b  ||| LM0= -3 TM0= 1 2 ||| -1.5 ||| 0-0\n1 |||  ||| ||| -2e1\n0 ||| c ||| f ||| 3\n"
)
FAIRSEQ = (
    "2026-01-01 | INFO | loading\nS-1\tx\nT-1\t||| z\nH-1\t-1.5\ta b\nD-1\t-1.5\tA b\nP-1\t-1\n"
    "H-1\t-20\t\nS-0\tx\nH-0\t3\tc\nGenerate test with beam=5: BLEU4 = 1\n"
)


def read(tmp_path, content, sentences=2):
    (path := tmp_path / "list").write_bytes(content.encode())
    return [[(h.sentence, h.text, h.score) for h in each] for each in read_nbest(path, sentences)]


@pytest.mark.parametrize("content", [MOSES, FAIRSEQ])
@pytest.mark.parametrize("saved", [str, lambda s: "\ufeff" + s.replace("\n", "\r\n\r\n")])
def test_both_formats_give_the_same_lists(tmp_path, content, saved):
    assert read(tmp_path, saved(content)) == [[(1, "a b", -1.5), (1, "", -20)], [(0, "c", 3)]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MOSES + "2 ||| a ||| f ||| 1", "line 4, is for sentence 2, but the source has 2 lines"),
        (MOSES + "1 ||| a ||| f ||| 1", "line 4, returns to sentence 1"),
        (MOSES + "0 ||| a ||| 1", "line 4, is not `NUMBER"),
        ("x ||| a ||| f ||| 1\n" + MOSES, "line 1, is not `NUMBER"),
        (MOSES + "0 ||| a ||| f ||| 1,5", "line 4: the score '1,5' is not a finite"),
        ("H-0\tnan\ta", "line 1: the score 'nan'"),
        ("just a translation\n", "has no lines of"),
        ("0 ||| a ||| f ||| 1\n" * 4, "over the limit of 3"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(nbest, "MOST_HYPOTHESES", 3)
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_list_is_streamed(monkeypatch):
    endless = (f"{line // 1000} ||| a ||| f ||| 1" for line in itertools.count())
    monkeypatch.setattr(nbest, "file_lines", lambda *_, **__: endless)
    assert len(next(read_nbest("endless", 5))) == 1000


def test_a_list_may_be_larger_than_a_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    assert len(read(tmp_path, MOSES)) == 2
