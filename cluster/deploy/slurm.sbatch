#!/usr/bin/env bash
# Runs a command on a Ray cluster made of the job's nodes. With beliefmesh's environment active:
#
#   sbatch --nodes=4 slurm.sbatch beliefmesh solve model.uai --workers 4 --checkpoint saved
#
#SBATCH --job-name=beliefmesh
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=01:00:00
#SBATCH --no-kill
#SBATCH --signal=B:USR1@180
set -euo pipefail
: "${1:?give the command to run}" "${SLURM_JOB_ID:?submit this with sbatch}"

# A node's own hosts file may call it loopback, so ask them all.
head=$(srun getent ahostsv4 "$(hostname)" | awk '!/^127\./ && !found++ {print $1}') || true
head=${HEAD_ADDRESS:-$head}
# Ray's workers take ports below these. The job's number keeps jobs on one node apart.
export RAY_ADDRESS=${head:?cannot resolve this node; set HEAD_ADDRESS}:$((20000 + SLURM_JOB_ID % 10000))

# The token is only ever in the job's environment: in no file, and on no command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0

run_node() {
    local role=worker
    [[ $SLURMD_NODENAME == "$1" ]] && role="head"
    # Not in TMPDIR, which is often too long for the paths of Ray's sockets.
    RAY_TMPDIR=$(mktemp -d /tmp/bm-XXXXXX) || exit
    export RAY_TMPDIR
    trap 'rm -rf "$RAY_TMPDIR"' EXIT
    trap 'exit 0' TERM # Ray gets it too, and this waits for Ray to end
    # Ray would size itself by the whole machine, not by this job's share of it.
    local bytes=$((${SLURM_MEM_PER_NODE:?ask for memory with --mem} * 1024 * 1024))
    python -m beliefmesh.cluster.deploy.node "$role" "$RAY_ADDRESS" --temp-dir="$RAY_TMPDIR" \
        --num-cpus="$SLURM_CPUS_PER_TASK" --min-worker-port=0 --max-worker-port=0 \
        --memory=$((bytes * 7 / 10)) --object-store-memory=$((bytes * 3 / 10)) \
        &>"$RAY_TMPDIR/log" || { cat "$RAY_TMPDIR/log" >&2 && false; }
}

# The rest of the job carries on when a node is lost.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 --wait=0 --quiet \
    bash -c "$(declare -f run_node); run_node $SLURMD_NODENAME" &
# This signals the steps of this job and nothing else. `ray stop` would end other jobs' Rays too.
trap 'scancel --quiet --signal=TERM "$SLURM_JOB_ID" || true; wait' EXIT
python -m beliefmesh.cluster.deploy.node await "$RAY_ADDRESS" "$SLURM_JOB_NUM_NODES"

set -m # or a background command would ignore SIGINT
"$@" &
driver=$!
trap 'kill -INT "$driver"' USR1 # the time limit is near: Ctrl-C saves a checkpoint
while kill -0 "$driver" 2>/dev/null; do
    wait "$driver" || true # also returns for a signal
done
wait "$driver"
