"""subword-nmt's BPE learning, with a heap in place of its scan of all pairs at each merge.

The merges are the same, and come much sooner.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from subword_nmt.learn_bpe import get_pair_statistics, replace_pair, update_pair_statistics

Symbols = tuple[str, str]

MIN_FREQUENCY = 2
INVERTED_BYTES = bytes(reversed(range(256)))


def best_merges(words: Sequence[tuple[str, int]]) -> Iterator[Symbols]:
    """`words` holds each word with its count."""
    spelt = [((*word[:-1], f"{word[-1]}</w>"), count) for word, count in words]
    counts, places = get_pair_statistics(spelt)
    heap = [_entry(pair, count) for pair, count in counts.items() if count >= MIN_FREQUENCY]
    heapq.heapify(heap)
    while heap:
        negated_count, _, pair = heapq.heappop(heap)
        if counts[pair] != -negated_count:  # it has changed since, and has a newer entry
            continue
        yield pair
        changes: dict[Symbols, int] = defaultdict(int)
        update_pair_statistics(pair, replace_pair(pair, spelt, places), changes, places)
        counts[pair] = changes[pair] = 0
        for other, change in changes.items():
            counts[other] += change
            if change and counts[other] >= MIN_FREQUENCY:
                heapq.heappush(heap, _entry(other, counts[other]))


def _entry(pair: Symbols, count: int) -> tuple[int, bytes, Symbols]:
    """Sorts as subword-nmt chooses: the commonest first, and of those the last in spelling."""
    return -count, "\1".join(pair).encode().translate(INVERTED_BYTES) + b"\xff", pair
