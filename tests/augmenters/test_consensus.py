import pytest
import torch
from pycocoevalcap.cider.cider import Cider

from fairseq_s2sdm import Batch
from fairseq_s2sdm.metrics.cider import CiderD, WordIds
from fairseq_s2sdm.metrics.rewards import FinalCider
from s2sdm import Settings
from s2sdm.augmenters.consensus import Consensus
from tests import toy

IMAGES = [
    ["a dog runs fast", "a dog runs home", "a rare dog sits"],
    ["a cat sits", "one cat sits here", "the cat", "a bird"],
]


def test_captions_are_drawn_by_their_cider_against_all_of_the_images():
    dictionary = toy.dictionary_of(["a", "dog", "runs", "fast", "home", "sits"])
    ids = WordIds(IMAGES, dictionary)
    (references,) = ids.blocks(end=True)
    consensus = Consensus(Settings(consensus=0.8))
    consensus.reward, consensus.dictionary = FinalCider(CiderD([references], ids.pad)), dictionary
    torch.manual_seed(1)
    batch = consensus(Batch(None, None, None, ids.pad, references=references[[0] * 4000]))
    drawn = [dictionary.string(row) for row in batch.target]

    ended = {n: [f"{caption} END" for caption in own] for n, own in enumerate(IMAGES)}
    scores = [Cider().compute_score(ended, {0: [each], 1: ["a"]})[1][0] for each in ended[0]]
    expected = (0.8 * torch.tensor(scores)).softmax(dim=0).tolist()
    shares = [drawn.count(text.replace("rare", "<unk>")) / 4000 for text in IMAGES[0]]
    assert shares == pytest.approx(expected, abs=0.025)
    assert sum(shares) == pytest.approx(1)
    assert shares[2] < 0.25
