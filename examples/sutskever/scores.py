"""Prints the BLEU and perplexity of what run.sh has generated: scores.py OUT"""

import sys
from pathlib import Path

from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.translating.nbest import read_nbest


def main(out: Path) -> None:
    options = TextOptions(tokenizer="moses", references={"test": out / "text/raw.test.fr"})
    data = DataFolder.open(out / "data", options)
    metric, references = metrics_for(data)["bleu"], data.all_references("test")
    for file in sorted(out.glob("*.references")):
        hypotheses = [each[0] for each in read_nbest(file, len(references))]
        lengths = [len(hypothesis.text.split()) + 1 for hypothesis in hypotheses]
        bits = -sum(h.score * length for h, length in zip(hypotheses, lengths, strict=True))
        print(f"{file.stem:20} perplexity {2 ** (bits / sum(lengths)):.2f}")
    for file in sorted(out.glob("*.beam*.txt")):
        lines = [""] * len(references)
        for best, *_ in read_nbest(file, len(references)):
            lines[best.sentence] = data.target_pipeline.decode(best.text)
        print(f"{file.stem:20} BLEU {metric.corpus_score(lines, references):.2f}")
    print(metric.signature(references))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
