#!/usr/bin/env bash
# One night on a machine with an AMD GPU: doctor, run, diff against the last night, report, retention.
#
#   ci/nightly.sh HISTORY [ARGUMENTS OF hip-regress run]
#
# HISTORY must outlive the job. Each night is a folder in it, and HISTORY/latest points to the newest.
# HIP_REGRESS_KEEP is how many are kept. Give options that doctor needs too, such as the runtime or the GPU,
# as variables: HIP_REGRESS_RUNTIME, HIP_REGRESS_GPU, HIP_REGRESS_IPC_MODE, HIP_REGRESS_LOCK_DIR.
#
# Exit status: 0 all is well, 1 something is unexpected or got worse, 2 bad usage, 3 no verdict.
set -euo pipefail
shopt -s nullglob

refuse() {
  echo "nightly: $1" >&2
  exit 2
}

[[ $# -gt 0 && $1 != -* ]] || refuse "name the folder that keeps the nights: nightly.sh HISTORY [ARGUMENTS]"
history=$1
shift
keep=${HIP_REGRESS_KEEP:-30}
[[ $keep =~ ^[1-9][0-9]{0,4}$ ]] || refuse "HIP_REGRESS_KEEP is '$keep'; give a number of nights, 1 or more"
command -v hip-regress >/dev/null || refuse "hip-regress is not on PATH; install it with install.sh"
for word in "$@"; do
  case ${word%%=*} in --device | --out) refuse "this script sets ${word%%=*}; leave it out" ;; esac
done

mkdir -p -- "$history"
history=$(realpath -- "$history")
exec 9>"$history/.lock"
flock --nonblock 9 || refuse "another job is using $history; wait for it"

# Children must not inherit the lock: one that is stuck in the driver would keep it for good.
regress() { hip-regress "$@" 9>&-; }

status=0
# An unexpected result is the news, whatever else went wrong.
note_status() { if ((status != 1 && $1 != 0)); then status=$1; fi; }

is_finished() { [[ -f $1/results.json ]] && ! grep -q '^ "finished": null' "$1/results.json"; }

nights=("$history"/[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9]Z)

start_night() {
  tonight=$history/$(date -u +%Y-%m-%dT%H%M%SZ)
  mkdir "$tonight"
  nights+=("$tonight")
}

check_and_run() {
  ln -sfn "${tonight##*/}" "$history/latest"
  # Pinned, so that a runner that has lost its GPU fails, and does not pass on the virtual one.
  regress doctor --device amd 2>&1 | tee "$tonight/doctor.txt" || return
  regress run --device amd --out "$tonight" --resume "$@" 2>&1 | tee -a "$tonight/run.txt"
}

# A night that a kill or a reboot cut off is finished first, without the case that was running.
resuming=false
if ((${#nights[@]})) && [[ -f ${nights[-1]}/results.json && ! -f ${nights[-1]}/status ]]; then
  resuming=true tonight=${nights[-1]}
else
  start_night
fi
check_and_run "$@" || status=$?
if $resuming && ((status == 2)); then
  echo "nightly: $tonight cannot be resumed, so a new night begins"
  echo "$status" >"$tonight/status"
  status=0
  start_night
  check_and_run "$@" || status=$?
fi

earlier=()
for night in "${nights[@]}"; do
  if [[ $night != "$tonight" ]] && is_finished "$night"; then earlier+=("$night"); fi
done
last=
if ((${#earlier[@]})); then last=${earlier[-1]}; fi

if [[ -f $tonight/results.json ]]; then
  if [[ $last ]]; then
    regress diff "$last" "$tonight" 2>&1 | tee "$tonight/diff.txt" || note_status $?
  fi
  regress report "${earlier[@]}" "$tonight" || note_status $?
fi

# The last finished night stays, however many have failed since: the next is compared with it.
if is_finished "$tonight"; then last=$tonight; fi
for ((i = 0; i < ${#nights[@]} - keep; i++)); do
  if [[ ${nights[i]} != "$last" ]]; then rm -rf -- "${nights[i]}"; fi
done

echo "$status" >"$tonight/status"
exit "$status"
