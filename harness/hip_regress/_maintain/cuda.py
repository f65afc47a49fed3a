"""Makes the CUDA record from a run."""

import json
import sys

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import UsageError
from hip_regress._privacy import Anonymiser, private_names
from hip_regress._results.model import Run

_CURE = "make one with `hip-regress run --device cuda --allow-harmful --out DIR`"


def record_text(catalogue: Catalogue, run: Run) -> str:
    machines = [run.environment, *run.machines.values()]
    if any(machine.get("device") != "cuda" for machine in machines):
        raise UsageError(f"that is not a run on CUDA; {_CURE}")
    if not run.finished:
        raise UsageError(f"that run did not finish; {_CURE}")
    if missing := [entry.id for entry in catalogue if entry.id not in run.cases]:
        print(f"not in that run, so not in the record: {', '.join(missing)}", file=sys.stderr)
    anonymiser = Anonymiser(private_names())
    record = {
        "gpu": run.environment["gpu"],
        "driver": run.environment["driver_version"],
        "cuda_version": run.environment["cuda_version"],
        "date": run.started[:10],
        "results": {
            case.id: {"outcome": case.outcome.value, "reason": anonymiser.text(case.decisive.summary)}
            for case in run.results
            if catalogue.get(case.id)
        },
    }
    return json.dumps(record, indent=1) + "\n"
