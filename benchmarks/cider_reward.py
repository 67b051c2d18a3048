"""The share of a self-critical update that its CIDEr-D reward takes.

    python benchmarks/cider_reward.py DATA CHECKPOINT

A trained checkpoint matters: an untrained model writes long captions, which slow the update most.
"""

import argparse
import logging
import statistics
import time
from itertools import islice
from pathlib import Path

import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.fine_tuning import open_start
from fairseq_s2sdm.training.flags import as_words, flags_in

FLAGS = (
    "--task s2sdm_captioning --criterion self_critical --optimizer adam --max-tokens 800"
    " --num-workers 0 --distributed-world-size 1"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    logging.disable(logging.INFO)
    torch.set_num_threads(1)

    flags = open_start(args.checkpoint, open_dataset(args.data), {}).flags | flags_in(FLAGS)
    parsed = options.parse_args_and_arch(
        options.get_training_parser(), [str(args.data), *as_words(flags)]
    )
    cfg = convert_namespace_to_omegaconf(parsed)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    trainer.load_checkpoint(str(args.checkpoint), reset_optimizer=True, reset_meters=True)
    batches = trainer.get_train_iterator(1).next_epoch_itr()

    def now() -> float:
        if trainer.cuda:
            torch.cuda.synchronize()
        return time.perf_counter() if trainer.cuda else time.process_time()

    def timed_reward(*tensors: torch.Tensor) -> torch.Tensor:
        start, rewards = now(), reward(*tensors)
        in_reward.append(now() - start)
        return rewards

    criterion, shares, updates = trainer.get_criterion(), [], []
    reward, criterion.reward = criterion.reward, timed_reward
    for batch in islice(batches, args.rounds):
        in_reward, start = [], now()
        trainer.train_step([batch])
        updates.append(now() - start)
        shares.append(sum(in_reward) / updates[-1])
    share, seconds = map(statistics.median, (shares, updates))
    print(
        f"The reward takes {share:.1%} of an update of {seconds:.2f} s (at most {max(shares):.1%})"
    )


if __name__ == "__main__":
    main()
