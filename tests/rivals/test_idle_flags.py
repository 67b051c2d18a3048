import pytest

from fairseq_s2sdm import UserError
from tests.rivals.setups import build, random_batch


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        ("reinforce", "--reinforce-mixer-tokens 5"),
        ("reinforce --reinforce-mle-share 1", "--reinforce-samples 2"),
        ("self_critical --self-critical-mle-share 1", "--self-critical-temperature 0.5"),
        ("actor_critic --actor-critic-mle-share 1", "--actor-critic-width 4"),
        ("actor_critic --actor-critic-lr 0", "--actor-critic-variance-penalty 0.5"),
        ("beam_search_optimisation --bso-beam 2", "--bso-curriculum-updates 5"),
        ("beam_search_optimisation --bso-mle-share 1", "--bso-beam 3"),
        ("rdrop --rdrop-alpha 0", "--rdrop-ramp-updates 5"),
        ("simcut --simcut-alpha 0", "--simcut-rate 0.5"),
    ],
)
def test_a_flag_that_leaves_the_loss_as_it_is_is_refused(flags, idle):
    model, criterion = build(f"{flags} {idle}")
    batch = random_batch(criterion)
    with pytest.raises(UserError, match=f"^{idle} would change nothing: it needs"):
        criterion(model, batch)
    criterion.asked.clear()
    plain_model, plain = build(flags)
    assert criterion(model, batch)[0].item() == pytest.approx(plain(plain_model, batch)[0].item())
