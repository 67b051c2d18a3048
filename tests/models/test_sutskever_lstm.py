from types import SimpleNamespace

import pytest
import torch

from fairseq_s2sdm.models.sutskever_lstm import SutskeverLSTMConfig, SutskeverLSTMModel
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from tests import toy

WORDS = toy.dictionary_of("abcd")
TASK = SimpleNamespace(source_dictionary=WORDS, target_dictionary=WORDS)
SOURCE, PREVIOUS = torch.tensor([[1, 7, 4, 2], [4, 5, 6, 2]]), torch.tensor([[2, 4, 5], [2, 6, 7]])


def build(**flags):
    torch.manual_seed(1)
    config = SutskeverLSTMConfig(encoder_embed_dim=6, decoder_embed_dim=5, hidden_size=8, **flags)
    model = SutskeverLSTMModel.build_model(config, TASK).eval()
    for parameter in model.parameters():
        parameter.data *= 10  # at the paper's scale, the source hardly reaches the output
    return model


def by_the_equations(model, source, previous):
    def run(part, tokens, states):
        outputs = []
        for vector in part.embed_tokens.weight[tokens]:
            for layer, (from_input, from_state, *biases) in enumerate(part.lstm.all_weights):
                hidden, cell = states[layer]
                i, f, g, o = (from_input @ vector + from_state @ hidden + sum(biases)).chunk(4)
                cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
                vector = o.sigmoid() * cell.tanh()
                states[layer] = vector, cell
            outputs.append(vector)
        return torch.stack(outputs)

    states = [(torch.zeros(8), torch.zeros(8))] * 4
    run(model.encoder, source, states)
    return model.decoder.output_projection(run(model.decoder, previous, states))


@pytest.mark.parametrize(("forward", "read"), [(False, [6, 5, 4, 2]), (True, [4, 5, 6, 2])])
@pytest.mark.parametrize("source", [[1, 1, 4, 5, 6, 2], [4, 5, 6, 2, 1, 1]])
@pytest.mark.parametrize("previous", [[1, 2, 6, 7], [2, 6, 7, 1]])
def test_it_is_two_plain_lstms_joined_by_the_final_state(forward, read, source, previous):
    model, previous = build(no_source_reversal=forward), torch.tensor([previous])
    logits = model(torch.tensor([source]), None, previous)[0][previous != 1]
    torch.testing.assert_close(logits, by_the_equations(model, read, [2, 6, 7]))


def test_the_size_and_the_start_are_the_papers():
    model = SutskeverLSTMModel.build_model(SutskeverLSTMConfig(), TASK)
    recurrent = [p for name, p in model.named_parameters() if "lstm.weight" in name]
    assert sum(p.numel() for p in recurrent) == 64_000_000
    for parameter in model.parameters():
        assert parameter.abs().max() <= 0.08
    assert recurrent[0].std().item() == pytest.approx(0.08 / 3**0.5, rel=0.01)


def test_incremental_decoding_with_a_reordered_beam_equals_the_full_pass():
    model, state, swap = build(), {}, torch.tensor([1, 0])
    encoded = model.encoder(SOURCE)
    whole = model.decoder(PREVIOUS, encoded)[0]
    for step in (1, 2):
        logits = model.decoder(PREVIOUS[:, :step], encoded, incremental_state=state)[0]
        torch.testing.assert_close(logits[:, -1], whole[:, step - 1])
    model.decoder.reorder_incremental_state_scripting(state, swap)
    encoded = model.encoder.reorder_encoder_out(encoded, swap)
    logits = model.decoder(PREVIOUS[swap], encoded, incremental_state=state)[0]
    torch.testing.assert_close(logits[:, -1], whole[swap, -1])


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sutskever_lstm", "sutskever_lstm_small"])
@pytest.mark.parametrize("flag", ["", "--no-source-reversal"])
def test_reversal_travels_with_the_checkpoint(tmp_path, arch, flag):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(8))
    toy.train(data, f"{toy.MLE} {flag} --max-update 1", tmp_path, arch)
    assert Checkpoint.open(tmp_path / "checkpoint_last.pt").model().encoder.reverse == (not flag)
