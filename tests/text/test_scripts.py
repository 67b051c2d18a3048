"""Text that Moses, subword-nmt, sacreBLEU or fairseq's binariser would spoil if left to itself."""

import random
import string
import unicodedata

import pytest
import sacrebleu

from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.pipeline import Moses, TextPipeline, TextSettings
from tests.text.preparing import PAIRS, prepare_pairs, raw_pairs, through_ids

SENTENCES = {
    "th": "ฉันชอบกินข้าวผัดกับน้ำส้ม",
    "km": "ខ្ញុំ\u200bចូលចិត្ត\u200bអាន\u200bសៀវភៅ",
    "mn": "ᠨᠣᠮ\u202fᠢ ᠤᠩᠰᠢᠨᠠ",
    "my": "ကျွန်တော် စာအုပ်ဖတ်တယ်",
    "ta": "நான் தினமும் பள்ளிக்குச் செல்கிறேன்.",
    "yo": "Ẹ̀kọ́ ṣe pàtàkì fún ọmọ.",
    "fa": "من می\u200cخواهم بروم، شما چطور؟",
    "si": "ශ්\u200dරී ලංකාව ලස්සනයි.",
    "hi": "मैं किताब पढ़ता हूँ।",
    "am": "ሰላም ነው።",
    "zh": "我很好，你呢？",
    "vi": "Tôi thích học tiếng Việt.",
    "sw": "Ng'ombe wanakula nyasi.",
    "tr": "Ankara'da yaşıyorum.",
    "fr": "L’homme n'a pas d'eau.",
    "it": "L'acqua è fredda.",
    "de": "„Geht's um 10:30?“, fragte sie.",
    "en": "“I don’t know,” he said. It's at https://example.org/a?b=1 | R&amp;D, well-known.",
}


def words(language, line, **settings):
    return TextPipeline(TextSettings(language, "moses", **settings)).words(line)


@pytest.mark.parametrize("subwords", ["bpe", "sentencepiece"])
@pytest.mark.parametrize(
    "language", [pytest.param(c, marks=[pytest.mark.slow] * (c == "zh")) for c in SENTENCES]
)
def test_round_trip(tmp_path, language, subwords):
    sentence = unicodedata.normalize("NFC", SENTENCES[language])
    pairs = [(sentence, sentence)] * 2
    data = prepare_pairs(tmp_path, pairs, "--subwords", subwords, languages=(language, "xx"))
    assert through_ids(data)[0][0] == sentence


@pytest.mark.parametrize(
    ("language", "subwords"),
    [("EN", "bpe"), ("ta", "bpe"), ("th", "sentencepiece"), ("zh", "sentencepiece")],
)
def test_sentencepiece_is_the_default_where_moses_cannot_help(tmp_path, capsys, language, subwords):
    data = prepare_pairs(tmp_path, PAIRS[:5], languages=("de", language))
    assert data.target_pipeline.settings.subwords == subwords
    assert (f"Moses does not know {language}" in capsys.readouterr().err) == (subwords != "bpe")


WITH_PLUS = [("Hier ist es.", "t+ki ne+ kam+.")] * 3


def test_bpe_is_refused_where_moses_would_break_words(tmp_path):
    with pytest.raises(SystemExit, match=r"100% of the hch words, as t\+ki into t \+ ki"):
        prepare_pairs(tmp_path, WITH_PLUS, "--subwords", "bpe", languages=("de", "hch"))


@pytest.mark.parametrize("flags", [[], ["--subwords", "bpe", "--no-tokenize"]])
def test_the_default_and_the_advice_keep_such_words(tmp_path, flags):
    assert through_ids(prepare_pairs(tmp_path, WITH_PLUS, *flags)) == WITH_PLUS


def test_one_odd_word_does_not_rule_bpe_out(tmp_path):
    data = prepare_pairs(tmp_path, [*PAIRS, ("Er mag C++.", "He likes C++.")])
    assert data.target_pipeline.settings.subwords == "bpe"


@pytest.mark.parametrize("code", ["en", "eng", "EN", "en-US", "English"])
def test_any_spelling_of_a_code_gets_its_rules(code):
    assert words(code, "I don't.") == "I don 't ."
    assert words(code, "Mr. Smith") == "Mr. Smith"


@pytest.mark.parametrize("flags", [[], ["--no-tokenize"], ["--subwords", "sentencepiece"]])
def test_no_character_shifts_the_alignment_or_glues_words(tmp_path, flags):
    odd = [(f"low{space}low", "low low") for space in "\r\t\f\v\x1c\x85\u00a0\u2028\u2029"]
    data = prepare_pairs(tmp_path, odd + PAIRS[:3], *flags)
    assert through_ids(data) == [("low low", "low low")] * len(odd) + PAIRS[:3]


def test_invisible_characters_and_decomposed_accents_leave_references_too(tmp_path):
    pairs = [("x", "\ufeffMa\u0308d\u00adchen\u200b \x1b[1mViệt")]
    assert raw_pairs(prepare_pairs(tmp_path, pairs * 2), "valid") == [("x", "Mädchen Việt")] * 2


@pytest.mark.parametrize("flags", [["--no-tokenize"], ["--subwords", "sentencepiece"]])
def test_text_that_spells_a_marker_stays_text(tmp_path, flags):
    pairs = [("a@@ b @@ <pad> </s> <unk> <s> &amp;", "a b c d e f g")] * 20
    data = prepare_pairs(tmp_path, pairs, *flags)
    assert data.source_ids("train")[0][:-1].min() >= data.source_dictionary.nspecial
    assert through_ids(data) == pairs


@pytest.mark.parametrize("subwords", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("pair", [("a", "b"), ("ab", "cd")])
def test_a_corpus_with_nothing_to_merge(tmp_path, subwords, pair):
    assert through_ids(prepare_pairs(tmp_path, [pair], "--subwords", subwords)) == [pair]


def test_a_very_long_word_is_cut_before_bpe_and_comes_back(tmp_path):
    pipeline = prepare_pairs(tmp_path, PAIRS).source_pipeline
    word = "".join(random.Random(1).choices(string.ascii_lowercase, k=20_000))
    assert pipeline.decode(pipeline.encode(word)) == word
    assert pipeline.encode(word[:200]).split() == (
        f"{pipeline.encode(word[:100])}@@ {pipeline.encode(word[100:200])}".split()
    )


def test_lower_casing_comes_after_tokenising_and_knows_turkish():
    assert words("en", "He left. She came.", lowercase=True) == "he left . she came ."
    assert words("tr", "IŞIK İzmir", lowercase=True) == "ışık izmir"
    assert words("en", "İzmir", lowercase=True) == "izmir"


def test_curly_quotes_are_straightened_for_a_model_that_has_seen_none(tmp_path):
    pipeline = prepare_pairs(tmp_path, [("Ich nicht.", 'I "don\'t".')] * 2).target_pipeline
    assert pipeline.encode("I “don’t”.") == pipeline.encode('I "don\'t".')


def test_a_perfect_translation_scores_100_against_raw_references(tmp_path):
    data = prepare_pairs(tmp_path, [(SENTENCES["de"], SENTENCES["en"])] * 2)
    hypotheses = [target for _, target in through_ids(data)]
    assert sacrebleu.corpus_bleu(hypotheses, [data.references("valid")]).score == pytest.approx(100)


@pytest.mark.parametrize(
    ("language", "reference"),
    [("zh", "我今天很想去公园散步"), ("ja", "私は毎日学校へ行きます"), ("th", SENTENCES["th"])],
)
def test_bleu_finds_matches_in_text_without_spaces(tmp_path, language, reference):
    data = prepare_pairs(tmp_path, [("one two three", reference)], languages=("en", language))
    hypothesis = [reference[:-1]]
    assert sacrebleu.corpus_bleu(hypothesis, [[reference]]).score == 0
    assert 70 < metrics_for(data)["bleu"].corpus_score(hypothesis, [[reference]]) < 100


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_moses_gives_the_same_words_as_on_whole_lines(language):
    moses, rng = Moses(language), random.Random(1)
    parts = ["a", "Dr", "No", "s", "É", "5", "http://x", "&amp;", *"   ..,'-’\"`:"]
    for _ in range(1500):
        line = "".join(rng.choices(parts, k=rng.randrange(1, 12)))
        assert moses.tokenize(line).split() == moses.tokenizer.tokenize(line, escape=False)
