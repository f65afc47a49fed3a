"""Lets a case's workers exit, since that is where some of a runtime's failures show."""

from collections.abc import Callable, Sequence

from hip_regress._calls.symptoms import Failure, Hang, Symptom
from hip_regress._processes.waits import StillBusy, Waits
from hip_regress._processes.worker import Worker

Report = Callable[[Exception], None]


def let_exit(workers: Sequence[Worker], report: Report) -> None:
    """Side by side. One that crashes does not hide what the others do."""
    leaving = [worker for worker in workers if _tried(worker._begin_exit, report) is None]
    for worker in leaving:
        error = _tried(worker._await_exit, report)
        if isinstance(error, Failure) and isinstance(error.symptom, Hang):
            return  # each of the others could take as long again


def free_to_exit(
    workers: Sequence[Worker], failures: Sequence[Symptom], waits: Waits, report: Report
) -> list[Worker]:
    """Those whose exit can still be judged, after `failures` cut the case short.

    A worker that failed may be in any state. So may one whose queued work waits for a step that never came.
    """
    culprits = {failure.process for failure in failures}
    hung = {failure.process for failure in failures if isinstance(failure, Hang)}
    others = [worker for worker in workers if worker.name not in culprits and worker._is_idle]
    if not others:
        return []
    for worker in workers:
        if worker.name in hung:
            worker._child.kill_group()  # lest a peer wait for it
        elif worker not in others:
            worker._child.may_end = True
    with waits.winding_up([worker.name for worker in others]):
        return [worker for worker in others if _comes_to_rest(worker, report)]


def _comes_to_rest(worker: Worker, report: Report) -> bool:
    if _tried(worker._join_unfinished_race, report):
        return False
    # An error code here is the stream's, and may be the first failure's doing. A crash is in the ledger.
    return _tried(worker.hipDeviceSynchronize, lambda _: None) is None


def _tried(step: Callable[[], object], report: Report) -> Exception | None:
    try:
        step()
    except Exception as error:
        if not isinstance(error, StillBusy):
            report(error)
        return error
    return None
