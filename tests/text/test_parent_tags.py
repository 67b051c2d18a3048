import pytest
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from fairseq_s2sdm.text.parent_tags import tag_of

OTHERS = ["de_DE", "en_XX", ">>fra<<", "__src__", "__no__", "__ar__", "__ak__"]
MARIAN = [">>bel_Latn<<", ">>bel<<", ">>cmn_Hant<<", ">>cmn<<", ">>nno<<", ">>nob<<"]


def found(language, tokens):
    """In whichever order the vocabulary has them."""
    symbols = [token if token.startswith("<2") else f"<lang:{token}>" for token in tokens]
    (tag,) = {tag_of(language, symbols), tag_of(language, symbols[::-1])}
    return tag and tokens[symbols.index(tag)]


@pytest.mark.parametrize(
    ("language", "tag"),
    [
        *[("en", "eng_Latn"), ("zh", "zho_Hans"), ("zh_TW", "zho_Hant"), ("sw", "swh_Latn")],
        *[("Ganda", "lug_Latn"), ("ger", "deu_Latn"), ("tl", "tgl_Latn"), ("ko", "kor_Hang")],
        *[("twi", "twi_Latn"), ("tw", "twi_Latn"), ("Twi", "twi_Latn"), ("ak", "aka_Latn")],
        *[("prs", "prs_Arab"), ("Dari", "prs_Arab"), ("fa_AF", "prs_Arab"), ("fa", "pes_Arab")],
        *[("ps", "pbt_Arab"), ("no", "nob_Latn"), ("qu", "quy_Latn"), ("ff", "fuv_Latn")],
        *[("nn", "nno_Latn"), ("ar", "arb_Arab"), ("ku", "kmr_Latn"), ("az", "azj_Latn")],
        *[("chr", None), ("quz", None)],  # Cusco's Quechua is not Ayacucho's
    ],
)
def test_a_language_finds_its_tag_in_nllb(language, tag):
    assert found(language, NLLB) == tag


def test_each_of_nllbs_languages_finds_itself():
    for tag in NLLB:
        assert tag_of(tag[:3], [f"<lang:{each}>" for each in NLLB]).startswith(f"<lang:{tag[:3]}")


@pytest.mark.parametrize(
    ("language", "tokens", "tag"),
    [
        *[("deu", OTHERS, "de_DE"), ("en", OTHERS, "en_XX"), ("fr", OTHERS, ">>fra<<")],
        *[("src", OTHERS, "__src__"), ("nb", OTHERS, "__no__"), ("twi", OTHERS, "__ak__")],
        *[("arz", OTHERS, None), ("be", MARIAN, ">>bel<<"), ("be_Latn", MARIAN, ">>bel_Latn<<")],
        *[("zh", MARIAN, ">>cmn<<"), ("zh_TW", MARIAN, ">>cmn_Hant<<"), ("no", MARIAN, ">>nob<<")],
        ("fra", ["<2fr_CA>", "<2fr>"], "<2fr>"),
        ("zh_TW", ["<2zh>", "<2zh_Hant>"], "<2zh_Hant>"),
    ],
)
def test_a_language_finds_its_tag_in_other_layouts(language, tokens, tag):
    assert found(language, tokens) == tag
