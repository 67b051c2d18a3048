import shutil

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from fairseq_s2sdm.captioning.words import caption_words, readable, words_of_file

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
RAW = [
    'A dog\'s "toy", on a black-and-white rug.',
    "They can't and cannot -- they're (almost) 3.5 feet tall!",
    "The boys' bikes at 5:30 on Main St. in the U.S. & more...",
]


@pytest.mark.slow
@needs_java
def test_words_are_those_of_the_ptb_tokeniser():
    theirs = PTBTokenizer().tokenize({0: [{"caption": text} for text in RAW]})[0]
    assert list(map(caption_words, RAW)) == theirs


def test_words_stay_as_they_are():
    for words in map(caption_words, RAW):
        assert caption_words(words) == caption_words(readable(words)) == words
    assert words_of_file(["ready to bat.", *["a dog"] * 2000])[0] == "ready to bat."
    assert words_of_file(["ready to bat.", "a dog"])[0] == "ready to bat"
