"""The scores of COCO's caption evaluation, in points, of text from `caption_words`."""

import importlib.util
import shutil
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from fairseq.data import Dictionary
from rapidfuzz.distance import LCSseq
from sacrebleu.metrics import BLEU

from fairseq_s2sdm.captioning.word_ids import WordIds
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.metrics.cider import CiderD
from fairseq_s2sdm.text.scoring import References, corpus_score

NAMES = {
    **{f"bleu{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "cider": "CIDEr-D",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
}
RECALL_WEIGHT = 1.2**2


def caption_scores(hypotheses: Sequence[str], references: References) -> dict[str, float]:
    """All but METEOR."""
    whole = corpus_score(BLEU(tokenize="none", force=True), hypotheses, references)
    scores = {
        f"bleu{order}": BLEU.compute_bleu(
            whole.counts, whole.totals, whole.sys_len, whole.ref_len, max_ngram_order=order
        ).score
        for order in (1, 2, 3, 4)
    }
    return scores | {
        "cider": float(cider_of_each(hypotheses, references).mean()),
        "rouge_l": 100 * fmean(map(_rouge_l, hypotheses, references)),
    }


def cider_of_each(hypotheses: Sequence[str], references: References) -> np.ndarray:
    """These references alone decide how rare an n-gram is."""
    pairs = zip(hypotheses, references, strict=True)
    ids = WordIds([[hypothesis, *own] for hypothesis, own in pairs], Dictionary())
    cider = CiderD((block[:, 1:] for block in ids.blocks(end=False)), ids.pad)
    scores = [cider(block[:, :1], block[:, 1:]) for block in ids.blocks(end=False)]
    return 100 * torch.cat(scores).double().flatten().numpy()


def _rouge_l(hypothesis: str, references: Sequence[str]) -> float:
    words, others = hypothesis.split(), [reference.split() for reference in references]
    shared = [LCSseq.similarity(words, other) for other in others]
    if not any(shared):
        return 0.0
    precision = max(shared) / len(words)
    recall = max(count / len(other) for count, other in zip(shared, others, strict=True))
    return (1 + RECALL_WEIGHT) * precision * recall / (recall + RECALL_WEIGHT * precision)


def meteor_needs() -> list[str]:
    """What is missing for METEOR."""
    present = {
        "Java": shutil.which("java"),
        'the extra "fairseq-s2sdm[meteor]"': importlib.util.find_spec("pycocoevalcap"),
    }
    return [name for name, found in present.items() if not found]


def meteor(hypotheses: Sequence[str], references: References) -> float:
    from pycocoevalcap.meteor.meteor import Meteor

    scorer = Meteor()
    try:
        ours = {number: [hypothesis] for number, hypothesis in enumerate(hypotheses)}
        return 100 * scorer.compute_score(dict(enumerate(references)), ours)[0]
    except (ValueError, OSError):
        scorer.lock.release()  # or its destructor would wait for ever
        scorer.meteor_p.kill()
        cause = scorer.meteor_p.stderr.readline().decode(errors="replace").strip()
        raise UserError(f"METEOR's Java program failed ({cause}). Add --no-meteor.") from None
