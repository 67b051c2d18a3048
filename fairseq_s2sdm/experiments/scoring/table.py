"""The table of scores and costs, for the terminal and the report alike."""

from tabulate import tabulate
from tqdm import tqdm

from fairseq_s2sdm.experiments.planning.methods import BASELINE
from fairseq_s2sdm.experiments.scoring.measures import HEADINGS
from fairseq_s2sdm.experiments.scoring.results_file import Json


def table_rows(results: Json) -> list[dict[str, str]]:
    seconds = {method["method"]: method["train_seconds"] for method in results["methods"]}
    metric = results.get("metric", "bleu")
    return [_row(method, metric, seconds.get(BASELINE)) for method in results["methods"]]


def _row(method: Json, metric: str, baseline_seconds: float | None) -> dict[str, str]:
    gap, seconds = method[f"against_{BASELINE}"], method["train_seconds"]
    return {
        "Method": method["method"],
        **{HEADINGS[key]: _score(method["test"][key]) for key in HEADINGS if key in method["test"]},
        "Gap [95%]": "{:+.2f} [{:+.2f}, {:+.2f}]".format(gap[metric], *gap["interval"])
        if gap
        else "",
        "p": f"{gap['p']:.3f}" if gap else "",
        "Verdict": gap["outcome"] if gap else "baseline" * (method["method"] == BASELINE),
        "Seeds": str(len(method["seeds"])),
        "Updates": f"{method['updates']:,}",
        "Time": tqdm.format_interval(seconds),
        "Cost": f"{seconds / baseline_seconds:.1f}x" if baseline_seconds else "",
    }


def _score(score: Json) -> str:
    return f"{score['mean']:.2f}" + ("" if score["sd"] is None else f" ± {score['sd']:.2f}")


def printed_summary(results: Json) -> str:
    gaps = [method[f"against_{BASELINE}"] for method in results["methods"]]
    paragraphs = [
        tabulate(table_rows(results), headers="keys", disable_numparse=True),
        "\n".join(f"{name}: {text}" for name, text in results["signatures"].items()),
        "\n".join([results["verdict"], *(f"- {gap['sentence']}" for gap in gaps if gap)]),
        "\n".join(f"Note: {caution}" for caution in results["cautions"]),
    ]
    return "\n\n".join(filter(None, paragraphs))
