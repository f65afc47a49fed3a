"""`python -m benchmarks [NAME ...]`: each figure beside its reference, measured in the same run."""

import sys
from functools import partial

from benchmarks import cuda, diagnosis, following, overhead, plugin, release, runs, verdicts, virtual_gpu

BENCHMARKS = {
    "case": overhead.two_process_case,
    "call": overhead.remote_call,
    "race": overhead.race_loop,
    "deadlock": overhead.deadlock_verdict,
    "follow": following.call_heavy_program,
    "finds": verdicts.races_find_their_bugs,
    "released": release.released_ids,
    "build": release.first_build,
    "copy": virtual_gpu.copy_speed,
    "idle": virtual_gpu.idle_cost,
    "footprint": runs.footprint_at_30_gib,
    "repeat": runs.supervisor_growth,
    "kill": runs.time_to_clear,
    "parallel": runs.parallel_speedup,
    "unrelated": plugin.unrelated_project,
    "collect": plugin.collection,
    "log": diagnosis.huge_log,
}
ON_REQUEST = {
    "million": following.million_calls,
    "hunt": partial(release.hunts, 3),
    "long-hunt": partial(release.hunts, 10),
    "cuda": cuda.whole_catalogue,
    "load": verdicts.same_under_load,
}
ALL = BENCHMARKS | ON_REQUEST

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(ALL)}")
for name in sys.argv[1:] or BENCHMARKS:
    for figure in ALL[name]():
        print(figure, flush=True)
