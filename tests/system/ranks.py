"""Run by torchrun: ranks.py DATA OUT FLAGS... trains each set of flags and saves each rank's end.

Only rank 0 writes checkpoints, so nothing else shows that the ranks agree.
"""

import sys
from pathlib import Path

import torch
from fairseq.distributed.utils import call_main
from fairseq.models import distributed_fairseq_model
from fairseq_cli import train

from tests import toy


class CPUDataParallel(torch.nn.parallel.DistributedDataParallel):
    """fairseq names a GPU even when there is none."""

    def __init__(self, *, device_ids, output_device, **options):
        super().__init__(**options)


class RememberedTrainer(train.Trainer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        RememberedTrainer.latest = self


def main(data, out, *runs):
    distributed_fairseq_model.DistributedDataParallel = CPUDataParallel
    train.Trainer = RememberedTrainer
    two_ranks = "--distributed-world-size 2 --distributed-backend gloo --disable-validation"
    for number, flags in enumerate(runs):
        folder, arch = ("captions", "att2in") if toy.CAPTIONER in flags else ("text", "transformer")
        call_main(toy.configure(Path(data, folder), f"{two_ranks} {flags}", arch), train.main)
        trainer = RememberedTrainer.latest
        criterion = trainer.get_criterion()
        state = toy.learnt_by(trainer)
        with criterion.randomness(torch.device("cpu")):
            if hasattr(criterion, "paraphrase"):
                side = criterion.matcher.learning_sides[-1]
                tokens = torch.tensor([[*range(4, len(side.augmenter.dictionary)), 2]] * 20)
                state["draw"] = criterion.paraphrase(side.name, tokens)
            else:
                state["draw"] = torch.rand(8)
        torch.save(state, Path(out, f"{number}.{trainer.data_parallel_rank}.pt"))


if __name__ == "__main__":
    main(*sys.argv[1:])
