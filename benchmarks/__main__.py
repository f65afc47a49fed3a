"""`python -m benchmarks [NAME ...]`: each figure beside its reference, measured in the same run."""

import sys

from benchmarks import overhead, runs, virtual_gpu

BENCHMARKS = {
    "case": overhead.two_process_case,
    "call": overhead.remote_call,
    "race": overhead.race_loop,
    "deadlock": overhead.deadlock_verdict,
    "copy": virtual_gpu.copy_speed,
    "idle": virtual_gpu.idle_cost,
    "footprint": runs.footprint_at_30_gib,
    "repeat": runs.supervisor_growth,
    "kill": runs.time_to_clear,
    "parallel": runs.parallel_speedup,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    for figure in BENCHMARKS[name]():
        print(figure, flush=True)
