#!/usr/bin/env bash
# Runs a tacit command on RANKS processes, by default one for each GPU here, or on the machines in HOSTFILE.
#
#   examples/jobs/mpirun.sh moco --v2 --data photos/ --logdir runs/v2
#   RANKS=16 HOSTFILE=hosts examples/jobs/mpirun.sh moco --v2 --data photos/ --logdir runs/v2
#
# To save and stop, send SIGUSR1 to this process. The same command resumes.
set -euo pipefail

# Passes the messages on. Once the ranks have given up, mpirun would wait a quarter of an hour for a machine that is
# cut off, so it gets ten seconds.
end_mpirun_after_the_ranks() {
  trap '' INT USR1 PIPE
  while IFS= read -r line || [[ -n $line ]]; do
    printf '%s\n' "$line" >&2 || true
    [[ $line == "tacit: "*", so all ranks stop."* ]] || continue
    (timeout 10 tail --pid=$$ -f /dev/null || kill -KILL $$) >/dev/null 2>&1 &
  done
}

ranks=${RANKS:-$(nvidia-smi --list-gpus | wc -l)}
# Unbound, the ranks on a machine divide its cores between them.
exec mpirun -n "$ranks" --bind-to none ${HOSTFILE:+--hostfile "$HOSTFILE"} "$(command -v tacit)" "$@" \
  2> >(end_mpirun_after_the_ranks)
