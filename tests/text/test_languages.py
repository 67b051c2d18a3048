import pytest

from fairseq_s2sdm.text.languages import base_language, moses_knows


@pytest.mark.parametrize(
    ("base", "spellings"),
    [
        ("en", "EN eng en-US eng_Latn English en_simple"),
        ("de", "deu ger German Deutsch"),
        ("zh", "cmn zho zh_CN cmn_Hans chinese"),
        ("az", "aze azj_Latn"),
        ("lg", "lug Luganda"),
        ("yue", "yue cantonese"),
        ("hch", "hch"),
        ("ipa", "ipa"),
        ("wixarika", "Wixarika"),
    ],
)
def test_every_spelling_of_a_language_has_one_base(base, spellings):
    assert {base_language(code) for code in spellings.split()} == {base}


def test_moses_knows_a_language_by_any_code():
    assert [moses_knows(code) for code in ("dut", "nld_Latn", "lug", "zho")] == [1, 1, 0, 0]
