#!/usr/bin/env bash
# sbatch train.sbatch DATA SAVE_DIR [fairseq-train flags]
# A requeued job runs this again, and fairseq goes on from SAVE_DIR/checkpoint_last.pt.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
data=$1 save_dir=$2
shift 2

nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
srun torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc_per_node "$SLURM_GPUS_ON_NODE" \
    --rdzv_backend c10d --rdzv_id "$SLURM_JOB_ID" --rdzv_endpoint "${nodes%%$'\n'*}:29500" \
    --no_python fairseq-train "$data" --user-dir fairseq_s2sdm --criterion distribution_matching \
    --fp16 --ddp-backend legacy_ddp --save-dir "$save_dir" \
    --save-interval-updates 1000 --keep-interval-updates 2 "$@"
