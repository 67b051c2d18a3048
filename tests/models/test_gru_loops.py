"""The gradients that are written out, against autograd's through torch's own GRU."""

import pytest
import torch

from fairseq_s2sdm.models import gru_loops
from fairseq_s2sdm.models.attention_gru import AttentionGRUConfig, AttentionGRUModel
from s2sdm.padding import repad
from tests import toy

WORDS = toy.dictionary_of("abcdefgh")


def padded(lengths, left):
    tokens = torch.randint(WORDS.nspecial, len(WORDS), (len(lengths), max(lengths)))
    tokens[torch.arange(max(lengths)) >= torch.tensor(lengths).unsqueeze(1)] = WORDS.pad()
    return repad(tokens, WORDS.pad(), left=left)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("sources", "targets"), [([3, 7, 1, 5], [6, 2, 4, 1]), ([1], [1])])
def test_outputs_and_gradients_are_those_of_torch(monkeypatch, sources, targets, left):
    torch.manual_seed(1)
    sizes = AttentionGRUConfig(
        encoder_embed_dim=3, decoder_embed_dim=4, encoder_hidden_size=5, decoder_hidden_size=6
    )
    model = AttentionGRUModel.from_dictionaries(sizes, WORDS, WORDS).double()
    for weight in model.parameters():
        weight.data.normal_()
    source, previous = padded(sources, left), padded(targets, left)
    real, upstream = previous.ne(WORDS.pad()), torch.randn(sum(targets), len(WORDS)).double()
    aligning = torch.randn(sum(targets), max(sources)).double()

    def outcome():
        torch.manual_seed(2)  # for the same dropout
        logits, extra = model(source, None, previous)
        outputs = logits[real], extra["attn"][0][real]  # an alignment loss trains on the second
        return outputs, torch.autograd.grad(outputs, model.parameters(), (upstream, aligning))

    assert gru_loops.suits(upstream)
    found = outcome()
    monkeypatch.setattr(gru_loops, "suits", lambda embedded: False)
    # The plain path takes its softmax in fp32.
    torch.testing.assert_close(found, outcome(), rtol=1e-4, atol=1e-4)


def test_mixed_and_half_precision_take_the_plain_path():
    assert not gru_loops.suits(torch.ones(1).half())
    with torch.autocast("cpu"):
        assert not gru_loops.suits(torch.ones(1))
