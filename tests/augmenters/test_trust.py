"""Pairs that are no translations, in corpora where it is known which those are."""

import pytest
import torch

from fairseq_s2sdm.cli.main import main
from s2sdm.augmenters.alignment import LONGEST_SENTENCE, padded
from s2sdm.augmenters.judge import fit_mixture
from s2sdm.augmenters.trust import Trust
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus, Direction
from s2sdm.settings import Settings
from tests import toy
from tests.training.in_process import run_commands_here

PAIRS, WORDS = 800, 60
DICTIONARY = toy.dictionary_of(
    ["__en__", *(f"{language}{n}" for language in ("de", "fr", "en") for n in range(WORDS + 1))]
)
PAD, END = DICTIONARY.pad(), DICTIONARY.eos()


def mismatched(share, source="de", seed=1):
    """The first `share` of the pairs have the target of one that the corpus lacks."""
    pairs = toy.word_for_word(2 * PAIRS, source, words=WORDS, seed=seed)
    return [(pairs[row][0], pairs[row + PAIRS * (row < share * PAIRS)][1]) for row in range(PAIRS)]


def slipped(rows, source="de", seed=1):
    """Each of the first `rows` has the target of the one before, and the first that of the last."""
    sources, targets = zip(*mismatched(0, source, seed), strict=True)
    return list(
        zip(sources, [targets[rows - 1], *targets[: rows - 1], *targets[rows:]], strict=True)
    )


def encoded(pairs):
    return [tuple(DICTIONARY.encode_line(line).long() for line in pair) for pair in pairs]


def trust_in(settings=None, **corpora):
    directions = [
        Direction(name, "en", [{"source": s, "target": t} for s, t in encoded(pairs)])
        for name, pairs in corpora.items()
    ]
    dictionaries = {"source": DICTIONARY, "target": DICTIONARY}
    trust = Trust(settings or Settings())
    trust.fit(Corpus(directions, dictionaries, {}, torch.device("cpu"), 1))
    return trust


def batch_of(pairs):
    source, target = padded(encoded(pairs), PAD)
    return Batch(source, target, target[:, 0], PAD)


def test_the_share_and_the_ratio_of_two_known_densities_are_found():
    torch.manual_seed(1)
    made, real = torch.randn(20_000), torch.cat([torch.randn(6_000), 3 + torch.randn(14_000)])
    coefficients, log_odds = fit_mixture(
        *(torch.stack([x, x**0], 1).double() for x in (real, made))
    )
    assert float(log_odds.sigmoid()) == pytest.approx(0.3, abs=0.02)
    assert coefficients.tolist() == pytest.approx([3, -4.5], rel=0.1)  # log N(3, 1) / N(0, 1)


@pytest.mark.parametrize("share", [0.05, 0.2, 0.4])
def test_the_mismatched_pairs_lose_their_source_but_not_its_tag(share):
    pairs = [(f"__en__ {source}", target) for source, target in mismatched(share)]
    trust, before, wrong = trust_in(de=pairs), batch_of(pairs), int(share * PAIRS)
    assert trust.judge.mismatched == pytest.approx(share, abs=0.02)
    torch.manual_seed(1)
    after = trust(before)
    changed = after.source.ne(before.source).any(dim=1)
    assert changed[:wrong].float().mean() > 0.9
    assert changed[wrong:].float().mean() < 0.01
    empty = [DICTIONARY.index("__en__"), END] + [PAD] * (before.source.size(1) - 2)
    assert after.source[changed].unique(dim=0).tolist() == [empty]
    assert after.target.equal(before.target)


def test_a_slipped_target_gets_its_own_source_back_in_its_own_direction():
    corpora = {source: slipped(160, source) for source in ("de", "fr")}  # with the same targets
    trust = trust_in(**corpora)
    for source, pairs in corpora.items():
        right = encoded(mismatched(0, source))
        after = trust(batch_of(pairs[1:160]))
        found = [row[row != PAD] for row in after.source]
        is_right = [ours.equal(theirs) for ours, (theirs, _) in zip(found, right, strict=False)]
        assert sum(is_right) > 130
        assert sum(not same and len(row) > 1 for same, row in zip(is_right, found, strict=True)) < 8


def test_sources_are_found_beyond_the_pairs_that_the_judge_learns_from(monkeypatch):
    monkeypatch.setattr("s2sdm.augmenters.judge.FEWEST_PAIRS", 100)
    pairs = slipped(160)
    cells = sum(len(source) * len(target) for source, target in encoded(pairs))
    monkeypatch.setattr("s2sdm.augmenters.judge.MOST_CELLS", cells // 2)
    assert len(trust_in(de=pairs).found) > 120


def test_each_direction_is_judged_by_its_own_words():
    french = mismatched(0.3, "fr", seed=2)
    judge = trust_in(de=mismatched(0), fr=french).judge
    assert judge.mismatched == pytest.approx(0.15, abs=0.02)
    weights = judge.weights(*padded(encoded(french), PAD))
    assert weights[:240].mean() < 0.1
    assert weights[240:].mean() > 0.98


def test_a_weight_does_not_depend_on_the_batch_and_a_very_long_pair_is_trusted():
    pairs = mismatched(0.2)
    judge, rows = trust_in(de=pairs).judge, encoded(pairs[150:170])
    long = encoded([("de1 " * (LONGEST_SENTENCE + 1), "en2")])
    *together, last = judge.weights(*padded(rows + long, PAD)).tolist()
    alone = [float(judge.weights(*padded([row], PAD))) for row in rows]
    assert together == pytest.approx(alone, abs=1e-4)
    assert last == 1


@pytest.mark.parametrize(
    ("pairs", "settings"),
    [
        (mismatched(0), Settings()),
        (mismatched(0.99), Settings()),  # as in a dialogue
        (mismatched(0.7), Settings()),
        (mismatched(0.2)[:400], Settings()),
        (mismatched(0.2), Settings(most_mismatched=0)),
        (mismatched(0.2), Settings.of("paper")),
    ],
)
def test_otherwise_a_run_is_exactly_as_it_would_be_without(pairs, settings):
    batch, state = batch_of(pairs), torch.get_rng_state()
    assert trust_in(settings, de=pairs)(batch) is batch
    assert torch.get_rng_state().equal(state)


@pytest.mark.slow
def test_train_lists_the_pairs_that_it_trusted_least(tmp_path, monkeypatch, caplog, capsys):
    run_commands_here(monkeypatch, caplog)
    data = toy.write_folder(tmp_path / "data", pairs := slipped(160), words=DICTIONARY.symbols[5:])
    model = f"--arch transformer {toy.LAYERS} --cpu --max-update 2 --validate-interval-updates 2"
    main(f"train {data} --out {tmp_path}/model -- {model}".split())
    wrong = [f"  {source}\n  ≠ {target}\n" for source, target in pairs[:160]]
    printed, log = capsys.readouterr().out, (tmp_path / "model.train.log").read_text()
    assert sum(pair in printed for pair in wrong) == printed.count("≠") == 5
    assert 145 < sum(pair in log for pair in wrong) <= log.count("≠") < 168
    mended = [f"  ≠ {target}\n  = {source}\n" for source, target in mismatched(0)[:160]]
    assert sum(pair in log for pair in mended) > 130
