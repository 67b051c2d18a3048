"""Scores tokenised translations of the test set: score.py DATA HYPOTHESES...

Work on Multi30k reports BLEU on lower-cased, tokenised text. sacreBLEU's standard score, on
detokenised text, stands beside it.
"""

import sys
from pathlib import Path

from sacrebleu.metrics import BLEU

from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.text import read_lines


def main(data: str, *hypotheses: str) -> None:
    folder = DataFolder.open(data)
    pipeline, references = folder.target_pipeline, folder.references("test")
    tokenised, standard = BLEU(tokenize="none", force=True), metrics_for(folder)["bleu"]
    one_each = [[reference] for reference in references]
    print("tokenised  detokenised")
    for path in hypotheses:
        lines = read_lines(Path(path))
        on_tokens = tokenised.corpus_score(lines, [[pipeline.words(line) for line in references]])
        on_text = standard.corpus_score([pipeline.decode(line) for line in lines], one_each)
        print(f"{on_tokens.score:9.2f}  {on_text:11.2f}  {path}")
    print(f"tokenised:   {tokenised.get_signature()}\ndetokenised: {standard.signature(one_each)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
