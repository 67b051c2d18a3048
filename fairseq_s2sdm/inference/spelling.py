"""A hypothesis may be subwords, tokenised or raw. The model needs the first, and BLEU the last."""

import html

from fairseq_s2sdm.text.pipeline import TextPipeline
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START
from fairseq_s2sdm.text.tokenizers import shows_moses


def subwords_and_text(hypothesis: str, pipeline: TextPipeline) -> tuple[str, str]:
    if _is_subwords(hypothesis, pipeline):
        return hypothesis, pipeline.decode(hypothesis)
    if pipeline.settings.tokenizer in ("moses", "jieba") and shows_moses([hypothesis]):
        hypothesis = html.unescape(hypothesis.replace(" @-@ ", "-"))  # ours writes neither
    text = pipeline.detokenize(hypothesis)
    return pipeline.encode(text), text


def _is_subwords(line: str, pipeline: TextPipeline) -> bool:
    if pipeline.settings.subwords == "sentencepiece":
        return WORD_START in line
    if pipeline.settings.subwords == "bpe" and f"{CONTINUED} " in f"{line} ":
        return True
    return all(word in pipeline.vocabulary or word == "<unk>" for word in line.split())
