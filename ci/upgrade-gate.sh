#!/usr/bin/env bash
# May we move from one ROCm to another?
#
#   ci/upgrade-gate.sh OUT OLD NEW [ARGUMENTS OF hip-regress run]
#   ci/upgrade-gate.sh gate /opt/rocm-6.3.3 /opt/rocm-7.0.2 --require IPC-001 --require VMM-001
#
# It runs on the AMD GPU, unless HIP_REGRESS_DEVICE=virtual. The report is OUT/new/report.html.
#
# Exit status: 0 yes; 1 no, since a required case fails or something got worse; 2 bad usage; 3 no verdict.
set -euo pipefail

if (($# < 3)); then
  echo "upgrade-gate: give a folder and two runtimes: upgrade-gate.sh OUT OLD NEW [ARGUMENTS]" >&2
  exit 2
fi
out=$1 old=$2 new=$3
shift 3
mkdir -p -- "$out"

# A failure alone does not close the gate: the old stack may have it too, and the catalogue may know neither.
run_on() {
  local side=$1 runtime=$2 status=0
  shift 2
  hip-regress run --device "${HIP_REGRESS_DEVICE:-amd}" --runtime "$runtime" --out "$out/$side" "$@" |
    tee -a "$out/$side.txt" || status=$?
  if ((status > 1)); then exit "$status"; fi
  if grep -q '^ "finished": null' "$out/$side/results.json"; then exit 3; fi
}

run_on old "$old" "$@"
run_on new "$new" "$@"
hip-regress report "$out/old" "$out/new"

status=0
hip-regress diff "$out/old" "$out/new" | tee "$out/diff.txt" || status=$?
if grep -E '^[0-9]+ .*: unexpected: .*\(required\)' "$out/new.txt"; then
  echo "upgrade-gate: a required case does not behave correctly on $new"
  status=1
fi
exit "$status"
