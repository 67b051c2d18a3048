"""In a script without spaces, no swap or made-up word takes out part of a word."""

import random
import re

import pytest

from fairseq_s2sdm.plugin.data import batch_of
from tests import toy

LETTERS = {
    "Chinese": "天地人山水火木金土日月星",
    "Japanese": "あいうカキク山川田かきく",
    "Thai": "กขคงจฉชซญดตถ",
    "Lao": "ກຂຄງຈຊຍດຕຖທນ",
    "Khmer": "កខគឃងចឆជឈញដឋ",
    "Burmese": "ကခဂဃငစဆဇညတထဒ",
    "Tibetan": "ཀཁགངཅཆཇཉཏཐདན",
}
# From a sentence's words, each of two halves, to its tokens. Only the first two mark the words.
SPELLINGS = {
    "words, subword-nmt": lambda words: " ".join(f"{a}@@ {b}" for a, b in words),
    "words, sentencepiece": lambda words: " ".join(f"▁{a} {b}" for a, b in words),
    "raw, subword-nmt": lambda words: "@@ ".join(half for word in words for half in word),
    "raw, sentencepiece": lambda words: "▁ " + " ".join(half for word in words for half in word),
    "letters": lambda words: " ".join(letter for word in words for letter in "".join(word)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(("script", "side"), [*((name, 0) for name in LETTERS), ("Chinese", 1)])
def test_an_edited_pair_has_whole_words_that_translate_each_other(tmp_path, script, spelling, side):
    """Under the stock task. One half of each word is common, so its other half aligns alone."""
    rng, letters = random.Random(1), LETTERS[script]
    words = {f"w{n}": (letter * 2, letters[n % 2]) for n, letter in enumerate(letters[2:])}
    sentences = [rng.choices(list(words), k=rng.randint(5, 7)) for _ in range(64)]
    pairs = [(SPELLINGS[spelling]([words[w] for w in own]), " ".join(own)) for own in sentences]
    data = toy.write_folder(tmp_path, [pair[::-1] if side else pair for pair in pairs])
    flags = f"{toy.DM} --dm-strength 1 --dm-swap-rate 1 --batch-size 64"
    trainer, (sample,) = toy.start_training(data, flags)
    batch = trainer.get_criterion().matcher.augment(batch_of(sample, trainer.task)).batch
    task = trainer.task
    sides = [(task.source_dictionary, batch.source), (task.target_dictionary, batch.target)]
    lines = [[own.string(row[row != batch.pad]) for row in rows] for own, rows in sides]
    for unspaced, spaced in zip(*lines[:: -1 if side else 1], strict=True):
        assert re.sub("[ @▁]", "", unspaced) == "".join("".join(words[w]) for w in spaced.split())
    assert bool(batch.swapped) == spelling.startswith("words")
