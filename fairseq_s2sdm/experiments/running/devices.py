"""Shares the machine's GPUs, or its cores, between jobs."""

import os

import torch

CORES_PER_JOB = 4  # a small model gains little from more


def job_environments(runs: int, jobs: int | None, *, cpu: bool) -> list[dict[str, str]]:
    """One set of environment variables for each job that runs at once."""
    gpus = [] if cpu else _visible_gpus()
    cores = torch.get_num_threads()  # follows OMP_NUM_THREADS
    jobs = max(1, min(runs, jobs or len(gpus) or cores // CORES_PER_JOB))
    threads = str(max(1, cores // jobs))
    return [
        {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        | {"CUDA_VISIBLE_DEVICES": gpus[job % len(gpus)] if gpus else ""}
        for job in range(jobs)
    ]


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (allowed.split(",") if allowed else [str(gpu) for gpu in range(count)])[:count]
