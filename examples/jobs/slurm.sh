#!/usr/bin/env bash
# Runs a tacit command with a task for each GPU. Five minutes before the time limit it saves and queues itself again.
#
#   sbatch examples/jobs/slurm.sh moco --v2 --data photos/ --logdir runs/v2
#
# Every task must see all of its machine's GPUs, so ask for them by node. Sixteen CPUs may be eight cores, which one
# H100 needs to decode its images.
#
#SBATCH --job-name=tacit
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# With --wait, srun gives up on a machine that is cut off half a minute after the first task has ended.
srun --mpi=pmix --kill-on-bad-exit --wait=30 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" tacit "$@"
status=$?
if ((status == 128 + $(kill -l USR1))); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
