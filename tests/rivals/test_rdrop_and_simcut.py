"""R-Drop and SimCut against their definitions, written on the model's ordinary forward."""

import pytest
import torch
import torch.nn.functional as F

from fairseq_s2sdm import UserError
from fairseq_s2sdm.rivals import simcut
from s2sdm import grid
from tests.rivals.setups import (
    ARCHITECTURES,
    assert_same_loss,
    build,
    collate,
    cross_entropy,
    log_probs_of,
    random_batch,
)

# Far above assert_same_loss's tolerance, so that a missing or misweighted term fails.
CLEAR_DISAGREEMENT = 0.1


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setitem(grid.CHUNK_LOGITS, "cpu", 1000)


def kl(log_p, log_q, target):
    return F.kl_div(log_q, log_p, log_target=True, reduction="none")[target.ne(1)].sum()


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_rdrop_is_its_definition(arch):
    model, criterion = build("rdrop --dropout 0.3 --label-smoothing 0.1", arch)
    sample = random_batch(criterion)
    torch.manual_seed(3)
    loss, _, log = criterion(model, sample)

    torch.manual_seed(3)
    doubled = {key: rows.repeat_interleave(2, dim=0) for key, rows in sample["net_input"].items()}
    both, target = log_probs_of(model, doubled), sample["target"]
    first, second = both[0::2], both[1::2]
    disagreement = (kl(first, second, target) + kl(second, first, target)) / 2
    assert disagreement > CLEAR_DISAGREEMENT
    fit = cross_entropy(first, target, 0.1) + cross_entropy(second, target, 0.1)
    nll = (cross_entropy(first, target) + cross_entropy(second, target)) / 2
    torch.testing.assert_close(log["nll_loss"], nll)
    assert_same_loss(loss, fit + 5 * disagreement, model)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_simcut_is_its_definition(arch, monkeypatch):
    monkeypatch.setattr(simcut, "draw_cuts", lambda tokens, rate: tokens % 3 == 0)
    model, criterion = build("simcut --label-smoothing 0.1", arch)
    sample = random_batch(criterion)
    loss = criterion(model, sample)[0]

    clean, target = log_probs_of(model, sample["net_input"]), sample["target"]
    for table in (model.encoder.embed_tokens, model.decoder.embed_tokens):
        holed = table.weight * (torch.arange(len(table.weight)) % 3 != 0).unsqueeze(1)
        table.forward = lambda tokens, holed=holed: F.embedding(tokens, holed, padding_idx=1)
    disagreement = kl(clean, log_probs_of(model, sample["net_input"]), target)
    assert disagreement > CLEAR_DISAGREEMENT
    assert_same_loss(loss, cross_entropy(clean, target, 0.1) + 3 * disagreement, model)


def test_a_shared_embedding_is_cut_at_the_rate_and_not_twice():
    model, _ = build("simcut")
    tokens = torch.full((200, 100), 5)
    with simcut.tokens_cut(model, 0.2, spared=torch.tensor([2])):
        zeroed = model.encoder.embed_tokens(tokens).eq(0).all(dim=-1)
    assert zeroed.float().mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("mark", [2, 9], ids=["end of sentence", "language tag"])
def test_simcut_spares_the_sources_end_mark_and_the_decoders_first_input(mark):
    model, criterion = build("simcut --simcut-rate 1")
    sample = collate(criterion, [([4, 5, 6], [7, 8])])
    sample["net_input"]["src_tokens"][0, -1] = sample["net_input"]["prev_output_tokens"][0, 0] = (
        mark
    )
    kept = []
    for part in (model.encoder, model.decoder):
        part.embed_positions = None
        part.dropout_module.register_forward_hook(lambda *io: kept.append(io[2][0].any(dim=1)))
    criterion(model, sample)
    assert [each.tolist() for each in kept[2:]] == [[0, 0, 0, 1], [1, 0, 0]]


def test_simcut_refuses_a_model_without_token_embeddings():
    model, criterion = build("simcut")
    del model.encoder.embed_tokens
    with pytest.raises(UserError, match="embed_tokens"):
        criterion.begin_epoch(model)


@pytest.mark.parametrize("name", ["rdrop", "simcut"])
def test_the_ramp_scales_alpha(name):
    def loss_at(update, flags):
        model, criterion = build(f"{name} --dropout 0.3 {flags}")
        criterion.progress.update = update
        return criterion(model, random_batch(criterion))[0].item()

    ramped = f"--{name}-alpha 4 --{name}-ramp-updates 8"
    for update, alpha in ((0, 0), (2, 1), (20, 4)):
        assert loss_at(update, ramped) == pytest.approx(loss_at(update, f"--{name}-alpha {alpha}"))
    assert loss_at(2, ramped) < loss_at(2, f"--{name}-alpha 4")


@pytest.mark.parametrize(("dropout", "warnings"), [(0, 1), (0.1, 0)])
def test_rdrop_without_dropout_warns_once(dropout, warnings, caplog):
    model, criterion = build(f"rdrop --dropout {dropout}")
    for _ in range(2):
        criterion(model, random_batch(criterion))
    assert caplog.text.count("set --dropout") == warnings
