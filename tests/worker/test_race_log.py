"""What the log holds of a race."""

import os

from hip_regress._session.timeline import lead_to


def test_a_close_is_logged_once_whoever_makes_it(testbed, observed):
    opened, closed = [], []

    def steps(session):
        worker = session.spawn("w")
        opened.extend(worker.call(lambda gpu: os.pipe()))
        worker.close(opened[0])
        worker.race(lambda gpu, rounds: gpu.close(opened[1]), rounds=1)
        calls = lead_to(None, session.supervisor).history
        closed.extend(call.arguments["fd"] for call in calls if call.function == "close")

    seen = observed(testbed, steps)
    assert seen.state == "correct", seen.symptom or seen.error
    assert closed == opened
