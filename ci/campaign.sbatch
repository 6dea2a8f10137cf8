#!/bin/bash
#SBATCH --job-name=verbstorm
#SBATCH --ntasks=16
#SBATCH --mem-per-cpu=512M
#SBATCH --time=01:10:00
#
# A fuzz campaign on a cluster: sbatch campaign.sbatch [arguments for verbstorm fuzz]
# Submit it from a folder that every node shares. Each task takes its shard from its rank.
set -euo pipefail
out=campaign-$SLURM_JOB_ID
(($# > 0)) || set -- --time 60min

# A task that finds something exits 1, which must not end the others. The job's status is the merge's.
srun --kill-on-bad-exit=0 --wait=0 verbstorm fuzz --out "$out" "$@" || true
verbstorm merge "$out" --out "$out" --json "$out/merged.json" --junit "$out/junit.xml"
