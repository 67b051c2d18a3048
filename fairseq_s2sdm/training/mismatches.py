"""The training pairs that matching took for no translations, as their owner wrote them."""

import torch

from fairseq_s2sdm.text.folder import DataFolder
from s2sdm.augmenters.alignment import padded
from s2sdm.augmenters.trust import judge_of
from s2sdm.corpus import Corpus, Direction

PAIRS_AT_ONCE, SHOWN = 64, 5


def doubted_pairs(data: DataFolder, most_mismatched: float) -> list[str]:
    """Each as two lines of text, the least trusted first. No checkpoint stores the weights."""
    if not most_mismatched:
        return []
    sources, targets = data.source_ids("train"), data.target_ids("train")
    rows = range(len(sources))
    pairs = [{"source": sources[row].long(), "target": targets[row].long()} for row in rows]
    dictionaries = {"source": data.source_dictionary, "target": data.target_dictionary}
    corpus = Corpus(
        [Direction("source", "target", pairs)], dictionaries, {}, torch.device("cpu"), 1
    )
    if (judge := judge_of(corpus, most_mismatched)) is None:
        return []
    blocks = (rows[start : start + PAIRS_AT_ONCE] for start in rows[::PAIRS_AT_ONCE])
    weights = torch.cat([judge.weights(*padded([corpus[r] for r in b], judge.pad)) for b in blocks])
    doubted = weights.argsort(stable=True)[: int((weights < 0.5).sum())].tolist()
    sources_text, targets_text = data.sources("train"), data.references("train")
    return [f"  {sources_text[row]}\n  ≠ {targets_text[row]}" for row in doubted]


def account_of_doubts(doubted: list[str]) -> str:
    return "\n".join(
        [
            f"{len(doubted):,} training pairs seem to be no translations, and taught only the "
            "target's language. The log ends with them all, so that you can mend them. The least "
            "trusted:",
            *doubted[:SHOWN],
            "",
        ]
    )
