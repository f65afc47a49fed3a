"""Whether a run succeeded."""

from typing import NamedTuple

from hip_regress._results.model import Run
from hip_regress._results.verdict import Outcome


class Conclusion(NamedTuple):
    exit_status: int
    words: str


def conclude(run: Run) -> Conclusion:
    policy = run.policy
    rejected = [
        f"{case.id} {case.outcome}" + (" (required)" if case.id in policy.required else "")
        for case in run.results
        if run.rejects(case)
    ]
    stop = f"stopped early: {run.halted}" if run.halted else "" if run.finished else "the run did not finish"
    if rejected:
        return Conclusion(1, "; ".join(filter(None, [f"unexpected: {', '.join(rejected)}", stop])))
    if stop:
        return Conclusion(3, stop)
    errors = [case.id for case in run.results if case.outcome is Outcome.ERROR]
    if missing := errors + sorted(policy.required - run.cases.keys()):
        return Conclusion(3, f"no verdict for {', '.join(missing)}")
    if all(case.outcome is Outcome.UNSUPPORTED for case in run.results):
        return Conclusion(3, "no case reached a verdict")
    return Conclusion(0, "nothing unexpected")
