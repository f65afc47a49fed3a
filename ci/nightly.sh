#!/usr/bin/env bash
# One night on a machine with an AMD GPU: doctor, run, diff against the last good night, report, retention.
#
#   ci/nightly.sh HISTORY [ARGUMENTS OF hip-regress run]
#
# HISTORY must outlive the job. Each night is a folder in it, and HISTORY/latest points to the newest.
# HIP_REGRESS_KEEP is how many are kept. HISTORY/reference points to the last night on which nothing had got
# worse, or in whose folder you have made a file named `accepted`. Each night is compared with that one.
#
# HIP_REGRESS_DEVICE=virtual rehearses the job on the virtual GPU, in a HISTORY of its own.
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
# doctor must check the stack that the run will test.
stack=() previous=
for word in "$@"; do
  [[ $word != -- ]] || break
  for option in --{runtime,rocm-version,ipc-mode,gpu,model,driver,probe,lock-dir,timeout-scale}; do
    if [[ ${word%%=*} == "$option" || $previous == "$option" ]]; then stack+=("$word"); fi
  done
  previous=$word
  case ${word%%=*} in
    --device) refuse "this script sets --device; to rehearse, set HIP_REGRESS_DEVICE=virtual" ;;
    --out) refuse "this script sets --out; leave it out" ;;
  esac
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

# Pinned, so that a runner that has lost its GPU fails, and does not pass on the virtual one.
device=amd
if [[ ${HIP_REGRESS_DEVICE:-} == virtual ]]; then
  [[ -f $history/REHEARSAL ]] || ((${#nights[@]} == 0)) ||
    refuse "$history holds the nights of a real GPU; rehearse in another folder, or unset HIP_REGRESS_DEVICE"
  device=virtual
  touch "$history/REHEARSAL"
  rehearsal="nightly: REHEARSAL on the virtual GPU; it says nothing of this machine's GPU"
  echo "$rehearsal"
  trap 'echo "$rehearsal"' EXIT
elif [[ -f $history/REHEARSAL ]]; then
  refuse "$history holds a rehearsal; keep real nights in another folder, or set HIP_REGRESS_DEVICE=virtual"
fi

start_night() {
  tonight=$history/$(date -u +%Y-%m-%dT%H%M%SZ)
  mkdir "$tonight"
  nights+=("$tonight")
}

check_and_run() {
  ln -sfn "${tonight##*/}" "$history/latest"
  regress doctor --device "$device" "${stack[@]}" 2>&1 | tee "$tonight/doctor.txt" || return
  if [[ -f $tonight/results.json ]]; then set -- --resume "$@"; fi
  regress run --device "$device" --out "$tonight" "$@" 2>&1 | tee -a "$tonight/run.txt"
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

# The nights up to the reference. If none is marked, the last that finished serves.
marked=$(readlink -e "$history/reference") || marked=
finished=() earlier=() reference=
for night in "${nights[@]}"; do
  if [[ $night == "$tonight" ]] || ! is_finished "$night"; then continue; fi
  finished+=("$night")
  if [[ ! $marked || $night == "$marked" || ($reference && -e $night/accepted) ]]; then
    reference=$night earlier=("${finished[@]}")
  fi
done

change=0 verdicts=$status
if [[ -f $tonight/results.json ]]; then
  if [[ $reference ]]; then
    regress diff "$reference" "$tonight" 2>&1 | tee "$tonight/diff.txt" || change=$?
    note_status "$change"
  fi
  regress report "${earlier[@]}" "$tonight" || note_status $?
fi
if ((change == 0)) && is_finished "$tonight"; then reference=$tonight; fi
if [[ $reference ]]; then ln -sfnT "${reference##*/}" "$history/reference"; fi

if ((verdicts == 1)); then
  cat <<END
nightly: this job stays red until each unexpected result is mended, or accepted in the file that you give as --baseline.
This writes tonight's entries to a new file, from which you can copy those that you accept:
  hip-regress baseline ${tonight@Q} -o tonight.toml
END
elif ((change != 0)) && is_finished "$tonight"; then
  cat <<END
nightly: this job stays red until what changed since ${reference##*/} is mended or accepted.
To accept all of it as it is tonight:
  touch ${tonight@Q}/accepted
To accept a part, copy its entries from this file into the one that you give as --baseline:
  hip-regress baseline ${tonight@Q} -o tonight.toml
END
fi

# The reference stays, however many nights have failed since. So does a folder that no night has written to.
for ((i = 0; i < ${#nights[@]} - keep; i++)); do
  if [[ ${nights[i]} == "$reference" ]]; then continue; fi
  if [[ -f ${nights[i]}/doctor.txt ]]; then rm -rf -- "${nights[i]}"; else rmdir --ignore-fail-on-non-empty -- "${nights[i]}"; fi
done

echo "$status" >"$tonight/status"
exit "$status"
