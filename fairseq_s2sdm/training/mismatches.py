"""The training pairs that matching took for no translations, as their owner wrote them."""

import torch

from fairseq_s2sdm.text.folder import DataFolder
from s2sdm.augmenters.judge import judge_of
from s2sdm.augmenters.trust import DOUBTED, key_of, lost_sources
from s2sdm.corpus import Corpus, Direction

SHOWN = 5


def doubted_pairs(data: DataFolder, most_mismatched: float) -> list[str]:
    """Each as two lines of text, and a third if its target's own source was found. The least
    trusted comes first. No checkpoint stores the weights."""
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
    weights, found = judge.weights_of([corpus[row] for row in rows]), lost_sources(judge, corpus)
    sources_text, targets_text = data.sources("train"), data.references("train")
    text_of = {key_of(pair["source"]): sources_text[row] for row, pair in enumerate(pairs)}
    listed = []
    for row in weights.argsort(stable=True)[: int((weights < DOUBTED).sum())].tolist():
        pair = f"  {sources_text[row]}\n  ≠ {targets_text[row]}"
        if (source := found.get(key_of(*corpus[row]))) is None:
            listed.append(pair)
        elif not source.equal(corpus[row][0]):  # its own may have proved the best after all
            listed.append(f"{pair}\n  = {text_of[key_of(source)]}")
    return listed


def account_of_doubts(doubted: list[str]) -> str:
    return "\n".join(
        [
            f"{len(doubted):,} training pairs seem to be no translations, so their targets were "
            "trained with another source or none. One that seems to fit follows =. The log ends "
            "with them all, so that you can mend them. The least trusted:",
            *doubted[:SHOWN],
            "",
        ]
    )
