"""sacreBLEU's metrics, set up for a data folder."""

from sacrebleu.metrics import BLEU, CHRF

from fairseq_s2sdm.data.folder import DataFolder
from fairseq_s2sdm.data.languages import CHINESE, WRITTEN_WITHOUT_SPACES


def bleu_metric(data: DataFolder) -> BLEU:
    """For `data.references` and the output of `data.target_pipeline.decode`."""
    pipeline = data.target_pipeline
    if pipeline.settings.tokenizer == "space":
        tokenizer = "none"
    elif pipeline.language in CHINESE:
        tokenizer = "zh"
    elif pipeline.language in WRITTEN_WITHOUT_SPACES:
        tokenizer = "char"  # sacreBLEU's choice for Japanese needs MeCab and its dictionary
    else:
        tokenizer = "13a"
    return BLEU(tokenize=tokenizer, lowercase=data.lowercased, force=True)


def chrf_metric(data: DataFolder) -> CHRF:
    return CHRF(lowercase=data.lowercased)
