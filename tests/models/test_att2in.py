from types import SimpleNamespace

import torch

from fairseq_s2sdm.models.att2in import Att2inConfig, Att2inModel
from tests import toy


def test_a_step_is_the_papers_and_padding_is_not_attended_to():
    torch.manual_seed(1)
    words, features = toy.dictionary_of("abcd"), SimpleNamespace(width=8)
    config = Att2inConfig(decoder_embed_dim=6, decoder_hidden_size=24, attention_size=5)
    task = SimpleNamespace(target_dictionary=words, features=features)
    model = Att2inModel.build_model(config, task).eval()
    regions, previous = torch.rand(3, 8), torch.tensor([2, 4, 7, 5])
    padded = torch.cat([regions, torch.zeros(2, 8)])

    d = model.decoder
    state = cell = torch.zeros(24)
    for token, logits in zip(
        previous, model(padded[None], None, previous[None])[0][0], strict=True
    ):
        weights = d.energy((model.encoder.key(regions) + d.query(state)).tanh()).softmax(dim=0)
        i, f, o, a, b = (d.from_word(d.embed_tokens(token)) + d.from_state(state)).chunk(5)
        seen_a, seen_b = d.from_image((weights * regions).sum(dim=0)).chunk(2)
        cell = f.sigmoid() * cell + i.sigmoid() * torch.maximum(a + seen_a, b + seen_b)
        state = o.sigmoid() * cell.tanh()
        torch.testing.assert_close(logits, d.output_projection(state))
