"""Chen's three stages, each run to its end, and every method at its own best learning rate.

Flags after -- go to every fairseq-train. Run the same command again to resume.
"""

import argparse
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm import UserError
from fairseq_s2sdm.comparing.plan import SET_BY_COMPARE
from fairseq_s2sdm.files import read_json, write_json
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.training.flags import parse_flags, refuse
from fairseq_s2sdm.training.methods import select_methods
from fairseq_s2sdm.translating.checkpoint_file import read_checkpoint
from s2sdm.augmenters.storage import restore_augmenter

MODEL = "--arch attention_gru_small --share-all-embeddings --dropout 0.2"
UNTIL_CONVERGED = (
    "--criterion label_smoothed_cross_entropy --lr 0.005 --lr-scheduler reduce_lr_on_plateau"
    " --lr-shrink 0.5 --lr-patience 1 --validate-interval 1 --patience 6"
)
# A warm-up without end, at a rate of zero: the augmenters learn, and the model stays as it is.
AUGMENTERS_ALONE = (
    "--user-dir fairseq_s2sdm --task s2sdm_translation"
    " --criterion distribution_matching --dm-preset paper"
    " --dm-augmenter-warmup 1000000000 --optimizer adam --lr 0 --max-tokens 1500"
    " --disable-validation --no-epoch-checkpoints --num-workers 0 --distributed-world-size 1"
)
OWN_FLAGS = {
    "dm-paper": {"dm-augmenter-warmup": 0},  # stage 2 was that
    # Its defaults, which the checkpoint's recurrent augmenters would displace.
    "dm": {"dm-source-augmenter": "lexical", "dm-target-augmenter": "none"},
    "raml": {"raml-samples": 2},  # as many as matching has targets
    "reinforce": {"reinforce-samples": 2},
    "mixer": {"reinforce-samples": 2},
}
RATES = ["0.000025", "0.0001", "0.0004", "0.0016", "0.0064", "0.0256"]
FIRST_RATES = ["0.0004", "0.0016"]
SET_BY_THE_TRIAL = {
    **SET_BY_COMPARE,
    "--lr": "use --rates",
    **dict.fromkeys(["--max-update", "--max-epoch"], "use --epochs and --most-epochs"),
}
# A check follows each rate. At the first, reconstruction soon rises, but then swings.
AUGMENTERS_RATES, UPDATES_AT_EACH = [0.005, 0.002, 0.001, *[0.0005] * 17], 200
RECONSTRUCTED = 0.95  # the geometric mean of the probability of a token's copy


def pretrain_model(args: argparse.Namespace) -> Path:
    folder = args.out / "pretrained"
    if not folder.exists():
        flags = f"{MODEL} {UNTIL_CONVERGED} --max-epoch {args.most_epochs}".split()
        with (args.out / "pretrained.txt").open("w") as account:
            run("s2sdm", "train", args.data, "--out", folder, "--", *flags, *args.flags, to=account)
    return folder / "model.pt"


def pretrain_augmenters(args: argparse.Namespace, model: Path) -> Path:
    """Returns a checkpoint with the same model, and augmenters that copy the validation set."""
    folder, record = args.out / "augmenters", args.out / "reconstruction.json"
    checkpoint = folder / "checkpoint_last.pt"
    checks = read_json(record) if record.exists() else []
    while not checks or min(checks[-1]["source"], checks[-1]["target"]) < RECONSTRUCTED:
        if len(checks) == len(AUGMENTERS_RATES):
            print(f"The augmenters still do not reconstruct: see {record}", file=sys.stderr)
            break
        rate, updates = AUGMENTERS_RATES[len(checks)], (len(checks) + 1) * UPDATES_AT_EACH
        own = f"--dm-augmenter-lr {rate} --max-update {updates}"
        flags = f"{MODEL} {AUGMENTERS_ALONE} {own}".split()
        files = ["--finetune-from-model", model, "--save-dir", folder]
        with (args.out / "augmenters.log").open("a") as log:
            run("fairseq-train", args.data, *flags, *files, *args.flags, to=log)
        found = reconstruction(checkpoint, DataFolder.open(args.data))
        checks.append({"updates": updates, **found})
        write_json(record, checks)
    return checkpoint


@torch.no_grad()
def reconstruction(checkpoint: Path, data: DataFolder) -> dict[str, float]:
    """Without the bonus for copying, which would hide what the network has not learnt."""
    state, found = read_checkpoint(checkpoint)["criterion"], {}
    for side in ("source", "target"):
        augmenter = restore_augmenter(state, side, getattr(data, f"{side}_dictionary"))
        sentences = getattr(data, f"{side}_ids")("valid")
        loss = tokens = 0
        for rows in torch.arange(len(sentences)).split(64):
            batch = pad_sequence([sentences[row] for row in rows.tolist()], True, augmenter.pad)
            loss += augmenter.pretraining_loss(batch).item()
            tokens += augmenter.editable(batch).sum().item()
        found[side] = round(math.exp(-loss / tokens), 4)
    return found


def tune(args: argparse.Namespace, start: Path) -> dict[str, str]:
    """Each method's grid grows at the end where its best rate lies, until that is inside it."""
    given = {name: [rate] for name, rate in args.rates.items()}
    grids = {name: given.get(name, FIRST_RATES) for name in args.methods}
    record = args.out / "rates.json"
    while True:
        shutil.copyfile(compare(args, start, grids, seeds=1), record)
        chosen, wider = chosen_rates(record), dict(grids)
        for name in grids.keys() - given.keys():
            place = RATES.index(chosen[name])
            wider[name] = sorted({*grids[name], *RATES[max(place - 1, 0) : place + 2]}, key=float)
        if wider == grids:
            return chosen
        grids = wider


def chosen_rates(results: Path) -> dict[str, str]:
    return {each["method"]: each["settings"]["--lr"] for each in read_json(results)["methods"]}


def compare(args: argparse.Namespace, start: Path, rates: dict[str, list[str]], seeds: int) -> Path:
    """All calls share a folder, so no run is made twice."""
    methods = {name: {"lr": own, **OWN_FLAGS.get(name, {})} for name, own in rates.items()}
    config, out = args.out / "methods.yaml", args.out / "comparison"
    config.write_text(yaml.safe_dump({"methods": methods}, sort_keys=False), "utf-8")
    own = ["--out", out, "--from", start, "--methods", "mle", "--config", config, "--seeds", seeds]
    own += ["--metric", "bleu", *(["--jobs", args.jobs] if args.jobs else [])]
    run("s2sdm", "compare", args.data, *own, "--", "--max-epoch", args.epochs, *args.flags)
    return out / "results.json"


def run(program: str, *words: object, to: object = None) -> None:
    command = [Path(sys.executable).with_name(program), *map(str, words)]
    if status := subprocess.run(command, stdout=to, check=False).returncode:
        sys.exit(status)


def named_rates(text: str) -> dict[str, str]:
    pairs = (each.split("=") for each in text.split(","))
    return {name: np.format_float_positional(float(rate)) for name, rate in pairs}  # as in RATES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder of s2sdm prepare, with all three splits")
    add("out", type=Path)
    add("--methods", default="reinforce,raml,dm-paper", help="beside mle (default: %(default)s)")
    add("--rates", type=named_rates, default={}, help="METHOD=RATE,...: these are not tuned")
    add("--seeds", type=int, default=3, help="at the chosen rate (default: %(default)s)")
    add("--epochs", type=int, default=10, help="of each method (default: %(default)s)")
    add("--most-epochs", type=int, default=100, help="of the first stage (default: %(default)s)")
    add("--jobs", type=int, help="as for s2sdm compare")
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:cut], argparse.Namespace(flags=words[cut + 1 :]))
    args.methods = [method.name for method in select_methods(args.methods.split(","))]
    if unknown := args.rates.keys() - set(args.methods):
        parser.error(f"--rates has {', '.join(sorted(unknown))}, which --methods has not")
    if min(args.seeds, args.epochs, args.most_epochs) < 1:
        parser.error("--seeds, --epochs and --most-epochs are at least 1")
    refuse(parse_flags(args.flags), SET_BY_THE_TRIAL, "after --")
    return args


def main() -> None:
    args = parse_arguments()
    data = DataFolder.open(args.data)
    if lacking := {"train", "valid", "test"} - set(data.splits):
        raise UserError(f"{args.data} has no {' or '.join(sorted(lacking))} split")
    args.out.mkdir(parents=True, exist_ok=True)
    record = args.out / "trial.json"
    settings = {"data": data.fingerprint(), "flags": args.flags}
    if (args.out / "pretrained").exists() and read_json(record) != settings:
        raise UserError(f"{args.out} was pre-trained with other data or flags. Choose another")
    write_json(record, settings)
    start = pretrain_augmenters(args, pretrain_model(args))

    chosen = tune(args, start)
    compare(args, start, {name: [rate] for name, rate in chosen.items()}, args.seeds)
    for name, rate in chosen.items():
        edge = name not in args.rates and rate in (RATES[0], RATES[-1])
        print(f"{name} has the rate {rate}" + ", and one beyond it may be better" * edge)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
