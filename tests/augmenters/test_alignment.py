"""Words, the lexicon and phrases, each against its definition in plain Python."""

import itertools
import math
import random
from collections import defaultdict

import mpmath
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from s2sdm.augmenters.alignment import Lexicon, WordFinder, Words, joined_key, learn_alignment
from s2sdm.augmenters.phrases import find_phrases
from tests import toy


def words_of(rows):
    """Each word is one token, and its number is its key."""
    keys = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    starts = torch.arange(keys.size(1)).expand_as(keys)
    return Words(keys, starts, starts + 1, 0 * keys)


@pytest.mark.parametrize(
    ("line", "prefix", "expected"),
    [
        ("a@@ b c a@@ b b@@ a", 0, ["a@@ b", "c", "a@@ b", "b@@ a"]),
        ("__de__ a@@ <unk> c", 0, ["c"]),
        ("a@@ b c", 1, ["c"]),
        ("▁a b ▁c . ▁a b", 0, ["▁a b", "▁c", ".", "▁a b"]),
        ("▁a <unk> ▁c", 0, ["▁c"]),
        ("▁我们 ▁学 习 。", 0, ["▁我们", "▁学 习", "。"]),
        ("▁ 我们 学习 汉 语 。 ▁Tom", 0, ["。", "▁Tom"]),
        ("我们 学@@ 习 汉语", 0, ["我们", "学@@ 习", "汉语"]),
        ("我 们 学 习 Tom", 0, ["Tom"]),
        ("why don 't you", 0, ["why", "don 't", "you"]),
        ("why don &apos;t you", 0, ["why", "don &apos;t", "you"]),
        ("don &@@ ap@@ os@@ ;t go ; x", 0, ["don &@@ ap@@ os@@ ;t", "go", ";", "x"]),
        ("de l' été l@@ &apos; an", 0, ["de", "l' été", "l@@ &apos; an"]),
        ("l@@ &ap@@ os@@ ; an & x", 0, ["l@@ &ap@@ os@@ ; an", "&", "x"]),
        ("so geht ' s don ’ t", 0, ["so", "geht ' s", "don ’ t"]),
        ("a well @-@ known 3 @.@ 5 - x", 0, ["a", "well @-@ known", "3 @.@ 5", "-", "x"]),
        ("well @@@ -@@ @ known @ x", 0, ["well @@@ -@@ @ known", "@", "x"]),
        ("▁why ▁don ' t ▁po ’ ▁'ik", 0, ["▁why", "▁don ' t", "▁po ’", "▁'ik"]),
        ("▁e - mail ▁10 : 30 ; ▁x", 0, ["▁e - mail", "▁10 : 30", ";", "▁x"]),
        ("▁don ▁& apos ; t ▁l & apos ; ▁an ▁x", 0, ["▁don ▁& apos ; t", "▁l & apos ; ▁an", "▁x"]),
    ],
)
def test_words_are_whole_and_alike_only_if_spelt_alike(line, prefix, expected):
    dictionary = toy.dictionary_of(line.split())
    tokens = torch.tensor([[*map(dictionary.index, line.split()), 2, 1, 1]])
    finder = WordFinder(dictionary, torch.ones(1, len(dictionary)), prefix)
    words = finder.find(tokens, torch.tensor([0]))
    spans = zip(words.starts[words.usable], words.ends[words.usable], strict=True)
    assert [" ".join(line.split()[start:end]) for start, end in spans] == expected
    keys = words.keys[words.usable].tolist()
    assert [keys.index(key) for key in keys] == [expected.index(word) for word in expected]


def model_one(pairs):
    """P(second side's word | first side's), where 0 is no word."""
    table = defaultdict(lambda: 1.0)
    for _ in range(6):
        counts = defaultdict(lambda: 0.01)
        for given, produced in pairs:
            for j, word in enumerate(produced):
                near = [
                    math.exp(-3 * abs((i + 0.5) / len(given) - (j + 0.5) / len(produced)))
                    for i in range(len(given))
                ]
                priors = [
                    (0, 0.08),
                    *((g, 0.92 * n / sum(near)) for g, n in zip(given, near, strict=True)),
                ]
                total = sum(prior * table[g, word] for g, prior in priors)
                for g, prior in priors:
                    counts[g, word] += prior * table[g, word] / total
        totals = defaultdict(lambda: 0.01)  # for producing no word
        for (g, _), count in counts.items():
            totals[g] += count
        table = {
            key: math.exp(mpmath.digamma(count) - mpmath.digamma(totals[key[0]])) + 1e-12
            for key, count in counts.items()
        }
    return table


def test_the_lexicon_is_model_one_in_both_directions():
    rng = random.Random(1)
    sources = [rng.choices(range(1, 7), k=rng.randint(1, 5)) for _ in range(30)]
    pairs = [(row, [10 + word for word in row] + [20] * rng.randint(0, 1)) for row in sources]
    lexicon = Lexicon(
        [tuple(map(words_of, zip(*part, strict=True))) for part in (pairs[:9], pairs[9:])]
    )
    learnt = dict(zip(lexicon.keys.tolist(), lexicon.probabilities.tolist(), strict=True))
    for direction, table in enumerate((model_one(pairs), model_one([p[::-1] for p in pairs]))):
        for key, probability in table.items():
            source, target = key[::-1] if direction else key
            found = learnt.get(joined_key(torch.tensor(source), target).item(), (0, 0))
            assert found[direction] == pytest.approx(probability, abs=1e-4)


def test_words_are_linked_against_the_diagonal_and_unknown_ones_are_not():
    rng = random.Random(1)
    sources = [rng.sample(range(1, 20), k=5) for _ in range(200)]
    targets = [[100 + word for word in reversed(row)] for row in sources]
    lexicon = Lexicon([(words_of(sources), words_of(targets))])
    links = lexicon.align(words_of([[1, 2, 77, 3]]), words_of([[103, 188, 102, 101]]))
    assert links[0].nonzero().tolist() == [[0, 3], [1, 2], [3, 0]]


@pytest.mark.slow
def test_phrases_are_the_spans_that_no_link_leaves():
    generator = torch.Generator().manual_seed(1)
    source, target = (torch.rand(300, size, generator=generator).gt(0.1).long() for size in (6, 5))
    links = torch.rand(300, 6, 5, generator=generator).lt(0.15)
    links &= source.bool().unsqueeze(2) & target.bool().unsqueeze(1)
    expected = set()
    for row, i, m, j, n in itertools.product(range(300), range(6), (1, 2, 3), range(5), (1, 2, 3)):
        own = links[row]
        inside = own[i : i + m, j : j + n]
        if (
            inside.shape == (m, n)
            and inside.sum() == own[i : i + m].sum() == own[:, j : j + n].sum()
            and all(edge.any() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1]))
            and source[row, i : i + m].all()
            and target[row, j : j + n].all()
        ):
            expected.add((row, i, j, m, n))
    found = find_phrases(
        words_of(source.tolist()), words_of(target.tolist()), links, links[:, 0, 0] * 0
    )
    assert len(expected) > 300
    listed = torch.cat([found.rows.unsqueeze(1), found.starts, found.lengths], dim=1)
    assert sorted(map(tuple, listed.tolist())) == sorted(expected)


def test_a_word_list_links_rare_words_against_the_diagonal():
    lines = [("a b", "A B"), ("b a", "B A")] * 20 + [("a rote hund", "A dog red")]
    words = toy.dictionary_of(" ".join(map(" ".join, lines)).split())

    def links(*entries):
        rows, listed = (
            [[words.encode_line(line, append_eos=end).long() for line in pair] for pair in own]
            for own, end in ((lines, True), (entries, False))
        )
        counts = [torch.ones(1, len(words))] * 2
        learnt = learn_alignment(rows.__getitem__, len(rows), [words] * 2, counts, (0, 0), listed)
        return (
            learnt.aligner(*(side[None] for side in rows[-1])).links[0, 1:, 1:].nonzero().tolist()
        )

    assert links() == [[0, 0], [1, 1]]
    assert links(("rote", "red"), ("hund", "dog")) == [[0, 1], [1, 0]]
