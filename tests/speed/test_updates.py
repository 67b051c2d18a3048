import numpy as np
import pytest
import torch

from fairseq_s2sdm import UserError
from fairseq_s2sdm.speed import updates
from tests import toy

OURS = "--task s2sdm_translation"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    pairs = toy.word_for_word(200)
    words = sorted({word for pair in pairs for word in " ".join(pair).split()})
    return toy.write_folder(tmp_path_factory.mktemp("data"), pairs, words=words)


@pytest.mark.parametrize("p", [0.1, 0.3, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    torch.manual_seed(1)
    x = torch.ones(1001, 401, requires_grad=True)
    y = updates.CheapDropout(p)(x)
    y.sum().backward()
    dropped = y.detach().eq(0).flatten().double()
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    assert torch.equal(x.grad, y)
    for place in range(4):  # of a draw among its 64 bits
        assert dropped[place::4].mean() == pytest.approx(p, abs=0.005)
    assert (dropped[1:] * dropped[:-1]).mean() == pytest.approx(p * p, abs=0.005)
    assert updates.CheapDropout(p).eval()(x) is x


@pytest.mark.parametrize(
    ("flags", "arch"),
    [
        ("--label-smoothing 0.3", "transformer"),
        ("--ignore-prefix-size 1", "transformer"),
        ("--label-smoothing 0.3", "attention_gru"),
        ("--sentence-avg", "sutskever_lstm"),
    ],
)
def test_loss_and_gradients_are_those_of_the_stock_task(data, flags, arch):
    flags = f"{toy.MLE} --dropout 0 --batch-size 200 {flags}"
    stock, (batch,) = toy.start_training(data, flags, arch)
    ours, _ = toy.start_training(data, f"{flags} {OURS}", arch)
    assert batch["target"].eq(stock.task.target_dictionary.pad()).any()
    expected, found = (toy.loss_and_gradients(trainer, batch) for trainer in (stock, ours))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_every_pair_is_trained_on_once_an_epoch(data):
    trainer, batches = toy.start_training(data, f"{toy.MLE} {OURS}")
    assert isinstance(trainer.task.dataset("train"), updates.TightlyBatchedPairs)
    assert sorted(torch.cat([batch["id"] for batch in batches]).tolist()) == list(range(200))


def test_batches_hold_much_less_padding_than_fairseqs():
    rng = np.random.default_rng(1)
    sources = rng.lognormal(3.3, 0.5, 4000).astype(int) + 1
    targets = (sources * rng.lognormal(0, 0.2, 4000)).astype(int) + 1

    def padding(order):
        batches = [side[order].reshape(-1, 40) for side in (sources, targets)]
        return sum((rows.max(axis=1, keepdims=True) - rows).sum() for rows in batches)

    tight = padding(updates.tight_order(sources, targets))
    assert tight < 0.6 * padding(np.lexsort((targets, sources)))


def test_the_aligned_start_attends_to_the_same_token_before_any_training(data):
    def attention_to_own_place(flags):
        wide = "--encoder-embed-dim 128 --decoder-embed-dim 128 --share-all-embeddings"
        trainer, _ = toy.start_training(data, f"{toy.MLE} {OURS} {wide} {flags}")
        tokens = torch.arange(4, 24)[None]
        _, extra = trainer.model.eval()(tokens, torch.tensor([20]), tokens)
        return extra["attn"][0][0].diagonal().mean()

    assert attention_to_own_place("--aligned-start") > 2 * attention_to_own_place("")


@pytest.mark.parametrize("width", [128, 256])
def test_the_aligned_start_has_heads_that_look_at_the_neighbours(data, width):
    wide = f"--encoder-embed-dim {width} --encoder-attention-heads 4 --encoder-normalize-before"
    trainer, _ = toy.start_training(data, f"{toy.MLE} {OURS} {wide} --aligned-start")
    encoder = trainer.model.eval().encoder
    layer, tokens = encoder.layers[0], torch.arange(4, 24)[None]
    x = layer.self_attn_layer_norm(encoder.forward_embedding(tokens)[0]).transpose(0, 1)
    heads = layer.self_attn(x, x, x, static_kv=True, need_head_weights=True)[1][:, 0]
    for head, offset in zip(heads, (-1, 1, -2), strict=False):
        assert max(range(-9, 10), key=lambda step: head.diagonal(step).mean()) == offset


@pytest.mark.parametrize("shared", ["", "--share-all-embeddings"])
def test_dropout_can_spare_the_positions_in_a_checkpoint_that_stays_stock(data, shared):
    flags = f"{toy.MLE} {OURS} --dropout 0.5 {shared}"
    model = toy.start_training(data, f"{flags} --spare-positions")[0].model.train()
    encoder, tokens = model.encoder, torch.arange(4, 24).repeat(50, 1)
    words = encoder.forward_embedding(tokens)[0] - encoder.embed_positions(tokens)
    assert words.eq(0).float().mean() == pytest.approx(0.5, abs=0.02)
    assert model.decoder.embed_tokens(tokens).eq(0).float().mean() == pytest.approx(0.5, abs=0.02)
    stock = toy.start_training(data, flags)[0].model
    toy.assert_identical(*(dict(each.named_parameters()) for each in (model, stock)))
    inputs = tokens[:2], torch.tensor([20, 20]), tokens[:2]
    assert torch.equal(model.eval()(*inputs)[0], stock.eval()(*inputs)[0])


@pytest.mark.parametrize("shared", ["", "--share-all-embeddings"])
def test_the_aligned_start_puts_each_word_nearest_to_its_translation(data, shared):
    wide = f"--encoder-embed-dim 32 --decoder-embed-dim 32 {shared}"
    trainer, _ = toy.start_training(data, f"{toy.MLE} {OURS} {wide} --aligned-start")
    index, model = trainer.task.source_dictionary.index, trainer.model
    german, english = (
        half.embed_tokens(torch.tensor([index(f"{language}{n}") for n in range(12)]))
        for half, language in ((model.encoder, "de"), (model.decoder, "en"))
    )
    assert (german @ english.T).argmax(dim=1).tolist() == list(range(12))
    assert not model.encoder.embed_tokens.weight[1].any()  # padding


def test_the_aligned_start_is_refused_for_other_models(data):
    with pytest.raises(UserError, match="--aligned-start needs a transformer"):
        toy.start_training(data, f"{toy.MLE} {OURS} --aligned-start", "lstm")


def test_the_aligned_start_keeps_embeddings_that_the_user_gave(data, tmp_path):
    (tmp_path / "vectors").write_text("1 16\nde1" + " 0.25" * 16 + "\n")
    flags = f"--aligned-start --no-cross-attention --encoder-embed-path {tmp_path / 'vectors'}"
    trainer, _ = toy.start_training(data, f"{toy.MLE} {OURS} {flags}")
    row = trainer.task.source_dictionary.index("de1")
    assert trainer.model.encoder.embed_tokens.weight[row].eq(0.25).all()
