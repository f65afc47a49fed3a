#!/usr/bin/env bash
# May we move from one ROCm to another?
#
#   ci/upgrade-gate.sh OUT OLD NEW [ARGUMENTS OF hip-regress run]
#   ci/upgrade-gate.sh gate /opt/rocm-6.3.3 /opt/rocm-7.0.2 --require IPC-001 --require VMM-001
#
# It runs on the AMD GPU, unless HIP_REGRESS_DEVICE=virtual. The report is OUT/new/report.html.
#
# `hip-regress gate` decides. Exit status: 0 yes; 1 no, since a required case fails or something got worse;
# 2 bad usage; 3 there is too little evidence to tell.
set -euo pipefail

if (($# < 3)); then
  echo "upgrade-gate: give a folder and two runtimes: upgrade-gate.sh OUT OLD NEW [ARGUMENTS]" >&2
  exit 2
fi
out=$1 old=$2 new=$3
shift 3
if [[ $new == */* && ! -e $new ]]; then # Otherwise it would show only after the whole first run.
  echo "upgrade-gate: $new does not exist; name the new ROCm's folder, or a release" >&2
  exit 2
fi
mkdir -p -- "$out"

# What a run found is for the gate to weigh. Only a run that was refused, killed or never began ends the script.
run_on() {
  local side=$1 runtime=$2 status=0
  shift 2
  echo "upgrade-gate: the $side stack, $runtime. Only the gate's last line is the answer."
  hip-regress run --device "${HIP_REGRESS_DEVICE:-amd}" --runtime "$runtime" --out "$out/$side" "$@" |
    tee -a "$out/$side.txt" || status=$?
  case $status in
    0 | 1 | 3) [[ -f $out/$side/results.json ]] || exit 3 ;;
    *) exit "$status" ;;
  esac
}

run_on old "$old" "$@"
# A run that stopped early may have left the GPU wedged.
hip-regress gate "$out/old" >/dev/null || {
  hip-regress report "$out/old"
  exit 3
}
run_on new "$new" "$@"
hip-regress report "$out/old" "$out/new"
hip-regress gate "$out/old" "$out/new" | tee "$out/diff.txt"
