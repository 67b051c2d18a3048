"""Multilingual tasks and the BART architectures, on tiny models."""

import pytest
import torch

from fairseq_s2sdm.plugin.data import batch_of
from tests import toy

pytestmark = pytest.mark.slow

WORDS = toy.words_of("de", "en", "fr")
MANY = "--task translation_multi_simple_epoch --lang-pairs de-en,en-fr,fr-de --langs de,en,fr"
MBART = "--task translation_from_pretrained_bart --langs de,en,fr -s de -t en"
SET_UPS = [
    (
        f"{MANY} --encoder-langtok tgt --decoder-langtok --sampling-method temperature",
        "transformer",
    ),
    (f"{MANY} --decoder-langtok --encoder-langtok src --lang-tok-replacing-bos-eos", "transformer"),
    (f"{MANY} --left-pad-source False --virtual-epoch-size 40", "transformer"),
    (f"{MBART} --prepend-bos", "mbart_base"),
    ("-s de -t en", "bart_base"),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("languages")
    for direction in (("de", "en"), ("en", "fr"), ("fr", "de")):
        toy.write_folder(folder, toy.word_for_word(16, *direction), *direction, words=WORDS)
    return folder


@pytest.mark.parametrize(("flags", "arch"), SET_UPS)
def test_without_augmenters_the_loss_is_the_stock_one(data, flags, arch):
    results, batch = [], None
    for criterion in (toy.MLE, toy.augmenters("none")):
        both = f"{flags} {criterion} --label-smoothing 0.1 --dropout 0"
        trainer, batches = toy.start_training(data, both, arch)
        batch = batch or batches[0]
        results.append(toy.loss_and_gradients(trainer, batch))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("flags", "arch"), SET_UPS[:4])
def test_paraphrases_keep_their_tags_and_their_language(data, flags, arch):
    ours = f"{toy.augmenters('rnn', 'parallel')} --dm-augmenter-warmup 1"
    rates = "--dm-source-edit-rate 0.9 --dm-target-edit-rate 0.9"
    trainer, batches = toy.start_training(data, f"{flags} {ours} {rates}", arch)

    def tags_and_languages(tokens):
        words = [trainer.task.target_dictionary[token] for token in tokens if token != 1]
        return [w for w in words if w not in WORDS], {w[:2] for w in words if w in WORDS}

    for sample in batches:
        trainer.train_step([sample])
        for side in trainer.get_criterion().matcher.sides:
            draw = side.draw(batch_of(sample, trainer.task))
            assert draw.paraphrases.edits.sum() > 0
            for original, paraphrases in zip(draw.reference, draw.paraphrases.tokens, strict=True):
                assert all(
                    tags_and_languages(p) == tags_and_languages(original) for p in paraphrases
                )


@pytest.mark.parametrize(("flags", "arch"), SET_UPS[:4])
def test_the_default_learns_and_its_cuts_keep_the_tags_and_the_text(tmp_path, flags, arch):
    pieces = ["▁de", "▁en", "▁fr", *map(str, range(13)), *(f"▁{word}" for word in WORDS)]
    for direction in (("de", "en"), ("en", "fr"), ("fr", "de")):
        pairs = toy.in_subwords(toy.word_for_word(16, *direction))
        toy.write_folder(tmp_path, pairs, *direction, words=pieces)
    ours = f"{toy.DM} --dm-strength 1 --dm-source-edit-rate 0.5 --dm-synonyms 0"
    trainer, batches = toy.start_training(tmp_path, f"{flags} {ours}", arch)
    source, symbols = trainer.get_criterion().matcher.source, trainer.task.source_dictionary

    def text(tokens):
        return "".join(symbols[token] for token in tokens if token != 1)

    assert sum(trainer.train_step([sample])["swapped"] for sample in batches) > 0
    assert source.augmenter.preferences.any()
    for sample in batches:
        draw = source.draw(batch_of(sample, trainer.task))
        assert draw.paraphrases.edits.sum() > 0
        for original, paraphrases in zip(draw.reference, draw.tokens, strict=True):
            assert set(map(text, paraphrases)) == {text(original)}


@pytest.mark.parametrize("rival", ["raml", "reinforce", "rdrop", "simcut"])
@pytest.mark.parametrize(("flags", "arch"), [SET_UPS[0], SET_UPS[1], SET_UPS[3]])
def test_the_rivals_learn_too(data, flags, arch, rival):
    trainer, batches = toy.start_training(data, f"{flags} --criterion {rival}", arch)
    before = trainer.valid_step(batches[0])["loss"]
    for _ in range(4):
        trainer.train_step(batches[:1])
    assert trainer.valid_step(batches[0])["loss"] < before
