import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator

from fairseq_s2sdm.speed.stepping import for_stepping
from tests import toy


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("data"), toy.word_for_word(40))


def trained(data, flags="", updates=0):
    flags = f"{toy.MLE} --batch-size 40 --decoder-layers 2 {flags}"
    trainer, (batch,) = toy.start_training(data, flags)
    for _ in range(updates):
        trainer.train_step([batch])
    return trainer.model.eval(), batch


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--encoder-normalize-before --decoder-normalize-before",
        "--decoder-learned-pos --no-scale-embedding --activation-fn gelu --encoder-embed-dim 24",
        "--no-token-positional-embeddings --decoder-layerdrop 0.5",
        "--layernorm-embedding",
    ],
)
def test_a_search_finds_what_it_does_with_fairseqs_own_model(data, flags):
    model, batch = trained(data, flags, updates=12)
    assert for_stepping(model) is not model
    for beam in (1, 4):
        expected, found = (
            SequenceGenerator([each], model.decoder.dictionary, beam, max_len_b=12)(batch)
            for each in (model, for_stepping(model))
        )
        for own, other in zip(sum(found, []), sum(expected, []), strict=True):  # noqa: RUF017
            assert own["tokens"].tolist() == other["tokens"].tolist()
            torch.testing.assert_close(own["positional_scores"], other["positional_scores"])
    assert len({len(own[0]["tokens"]) for own in expected}) > 1  # so some sources left early


@torch.no_grad()
def test_hypotheses_may_be_shuffled_repeated_and_dropped_between_steps(data):
    model, batch = trained(data)
    stepping, source, state = for_stepping(model), batch["net_input"]["src_tokens"], {}
    encoded, tokens = stepping.encoder(source), torch.full((len(source), 1), 2)
    for rows in (70, 30, 30, 7, 1, 3):
        found = stepping.decoder(tokens, encoded, state)[0]
        torch.testing.assert_close(found, model(source, None, tokens)[0][:, -1:])
        for _ in range(2):
            order = torch.randint(len(tokens), (rows,))
            stepping.decoder.reorder_incremental_state_scripting(state, order)
            encoded = stepping.encoder.reorder_encoder_out(encoded, order)
            source, tokens = source[order], tokens[order]
        tokens = torch.cat([tokens, torch.randint(4, 12, (rows, 1))], dim=1)


@pytest.mark.parametrize(
    "flags", ["--no-cross-attention", "--cross-self-attention", "--decoder-output-dim 8"]
)
def test_an_unusual_model_is_left_to_fairseq(data, flags):
    model, _ = trained(data, flags)
    assert for_stepping(model) is model
