import pytest
import torch

from fairseq_s2sdm.models.attention_gru import AttentionGRUConfig, AttentionGRUModel
from tests import toy

SOURCE, PREVIOUS = torch.tensor([[4, 5, 6, 2], [1, 1, 7, 2]]), torch.tensor([[2, 4, 5], [2, 6, 7]])


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(1)
    words = toy.dictionary_of("abcd")
    return AttentionGRUModel.from_dictionaries(AttentionGRUConfig(), words, words).eval()


def test_the_default_shape_is_the_papers(model):
    gru = model.encoder.gru
    assert (gru.input_size, gru.hidden_size, gru.bidirectional) == (256, 512, True)
    assert model.decoder.cell.hidden_size == 512


def test_incremental_decoding_with_a_reordered_beam_equals_the_full_pass(model):
    encoded, state, swap = model.encoder(SOURCE), {}, torch.tensor([1, 0])
    whole = model.decoder(PREVIOUS, encoded)[0]
    for step in (1, 2):
        logits = model.decoder(PREVIOUS[:, :step], encoded, incremental_state=state)[0]
        torch.testing.assert_close(logits[:, -1], whole[:, step - 1])
    model.decoder.reorder_incremental_state_scripting(state, swap)
    encoded = model.encoder.reorder_encoder_out(encoded, swap)
    logits = model.decoder(PREVIOUS[swap], encoded, incremental_state=state)[0]
    torch.testing.assert_close(logits[:, -1], whole[swap, -1])


@pytest.mark.parametrize("source", [[1, 1, 7, 2], [7, 2, 1, 1]])
@pytest.mark.parametrize("previous", [[1, 2, 6], [2, 6, 1]])
def test_padding_on_either_side_changes_nothing(model, source, previous):
    alone = model(torch.tensor([[7, 2]]), None, torch.tensor([[2, 6]]))[0]
    previous = torch.tensor([previous])
    torch.testing.assert_close(
        model(torch.tensor([source]), None, previous)[0][previous != 1], alone[0]
    )
