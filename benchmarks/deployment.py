"""What a model's translations score and keep by each search, how fast, and how well their
confidence ranks them.

    python benchmarks/deployment.py MODEL DATA --every 5

Speed is from raw text to raw text on one thread, without loading the model or rating the lines. It
is in CPU time, so the ratios hold on a machine that has other work.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from tabulate import tabulate

from fairseq_s2sdm import Translation, Translator
from fairseq_s2sdm.metrics.translation import Metric, References, metrics_for
from fairseq_s2sdm.metrics.wholeness import described, wholeness
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.loops import Repetition, loops
from fairseq_s2sdm.translating.checkpoint_file import weights_files
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.exported import write_ctranslate2
from fairseq_s2sdm.translating.practice import SEARCHES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model folder")
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth line")
    parser.add_argument("--exports", action="store_true", help="also by CTranslate2, and in 8 bits")
    args = parser.parse_args()
    torch.set_num_threads(1)

    data = DataFolder.open(args.data)
    sources = data.sources(args.split)[:: args.every]
    references = data.all_references(args.split)[:: args.every]
    metrics, columns = metrics_for(data), {}
    with tempfile.TemporaryDirectory() as scratch:
        models = {"fairseq": args.model}
        for name in ("ctranslate2", "int8") * args.exports:
            models[name] = Path(tempfile.mkdtemp(dir=scratch))
            members = list(map(Checkpoint.open, weights_files(args.model)))
            write_ctranslate2(members, models[name], int8=name == "int8")
        for name, model in models.items():
            for search in SEARCHES:
                found, seconds = timed_translations(model, search, sources)
                texts = [each.text for each in found]
                columns[f"{name}, {search}"] = {
                    "Lines a CPU second": f"{len(sources) / seconds:.1f}",
                    "chrF++": f"{metrics['chrf++'].corpus_score(texts, references):.2f}",
                    "BLEU": f"{metrics['bleu'].corpus_score(texts, references):.2f}",
                    **described(wholeness(sources, texts, references, metrics["chrf++"])),
                    **ranking(sources, found, references, metrics["chrf++"]),
                }
    print(f"Validation chose {Translator(args.model).search}.")
    rows = [[key, *(own[key] for own in columns.values())] for key in columns["fairseq, beam"]]
    print(tabulate(rows, ["", *columns], disable_numparse=True))


def timed_translations(
    model: Path, search: str, sources: list[str]
) -> tuple[list[Translation], float]:
    """By a new translator, which has cached no word of an earlier search."""
    translator = Translator(model, search=search, device="cpu")
    translator.translate(["a"])  # loads the tokenisers
    start = time.process_time()
    job = translator.job(list(map(translator.read, sources)))
    job.texts(translator.search)
    seconds = time.process_time() - start
    return [best for (best,) in job.translations(translator.search)], seconds


def ranking(
    sources: list[str], found: list[Translation], references: References, chrf: Metric
) -> dict[str, str]:
    counts = chrf.statistics([each.text for each in found], references)
    confidences = [each.confidence for each in found]
    quarters = np.array_split(np.argsort(confidences), 4)
    looped = (
        "loop" in found[row].warnings or loops(found[row].text, Repetition.of(sources[row]))
        for row in quarters[-1]
    )
    return {
        "Spearman": f"{spearmanr(confidences, [chrf.score(row[None]) for row in counts])[0]:.2f}",
        "By quarter of confidence": " ".join(f"{chrf.score(counts[q]):.1f}" for q in quarters),
        "Loops, cut or not, in the last": str(sum(looped)),
    }


if __name__ == "__main__":
    main()
