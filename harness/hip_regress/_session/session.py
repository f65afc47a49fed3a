"""One run of a case: a lease on the device, the processes on it, and the probes that watch them."""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from hip_regress._calls.checks import Stage, staged
from hip_regress._calls.ledger import Ledger
from hip_regress._calls.symptoms import Failure, Leak
from hip_regress._devices import neighbours
from hip_regress._devices.base import Needs
from hip_regress._errors import DeviceError, HarnessError
from hip_regress._package import CASES
from hip_regress._processes.deadlock import DeadlockProof
from hip_regress._processes.program import Program
from hip_regress._processes.supervisor import Supervisor
from hip_regress._processes.waits import Waits
from hip_regress._processes.worker import Worker
from hip_regress._release import Release
from hip_regress._runtimes.libraries import HIP
from hip_regress._runtimes.mixing import among, check_loaded
from hip_regress._session.confirm import FIRST_RUN, Attempt, Plan, is_measured
from hip_regress._session.ending import free_to_exit, let_exit
from hip_regress._session.evidence import gather
from hip_regress._session.incidents import Incident, Incidents, Meaning, counts, summed_up
from hip_regress._session.interpret import interpret, lack_of_room
from hip_regress._session.kernels import kernel_image
from hip_regress._session.meter import Cards, MeasurementError, Meter
from hip_regress._session.resources import Resources
from hip_regress._session.testbed import Testbed
from hip_regress._session.timeline import lead_to
from hip_regress._session.vram import Measurement, Tuning, Vram
from hip_regress._verdicts.observation import Observation, Observed
from hip_regress._wire import leftovers

_LINGER_SECONDS = 1.0


class Session(Stage):
    """Nothing that it starts outlives it. Call `fail` if the case raised, then `finish`."""

    def __init__(self, testbed: Testbed, needs: Needs, warm: bool = False, plan: Plan = FIRST_RUN) -> None:
        self.testbed = testbed
        self.last_step = "start-up"
        self.raced = False
        self.software = ""
        self.last_worker: str | None = None  # that the case used
        self.noisy = False  # the observation is an error that measuring again may cure
        self.other_jobs: list[str] = []
        self.libraries: list[str] = []
        self._own_kernels: set[str] = set()
        self._warm = warm or needs.exclusive
        self._workers: list[Worker] = []
        self._programs: list[Program] = []
        self._counted: list[Meaning] = []
        with contextlib.ExitStack() as stack:
            self._open(stack, needs, plan)
            self._cleanup = stack.pop_all()

    def _open(self, stack: contextlib.ExitStack, needs: Needs, plan: Plan) -> None:
        device, scale = self.testbed.device, self.testbed.timeout_scale
        scratch = self.testbed.workspace.new_scratch()
        stack.callback(leftovers.clear, str(scratch), 0)
        self.lease = stack.enter_context(device.lease(needs, scratch))
        self._origin_ns = time.monotonic_ns()
        deadline = device.call_deadline * scale
        environment = self._environment(scratch, self.lease.environment)
        self.supervisor = Supervisor(
            self.testbed.templates, scratch, environment, deadline, self.lease.queues
        )
        self.supervisor.patience = self.testbed.patience
        stack.callback(self.supervisor.kill_all)
        self.waits = Waits(self.supervisor, plan.timings, self._settled_step)
        self._cards = Cards(self.lease.probes)
        self._meter = Meter(self._cards, self._pause)
        stack.callback(self._meter.close)
        stack.enter_context(staged(self))
        self._incidents = Incidents(self.supervisor)
        self._ledger = stack.enter_context(Ledger(self._incidents.add))
        free_deadline = device.free_deadline * scale
        self.resources = Resources(self.supervisor, self.lease, free_deadline, self._settled_step)
        tuning = Tuning(
            total=(None if self.testbed.is_hardware else needs.vram) or device.info.vram_total,
            free_deadline=free_deadline,
            quiet_window=self._quiet_window(),
            confirming=plan.confirming,
            largest=self.lease.largest_allocation,
            linger=_LINGER_SECONDS if plan.lingering else 0,
        )
        self.vram = None
        if needs.exclusive:
            self.vram = Vram(
                self._cards,
                self._meter,
                tuning,
                self._settled_step,
                self._note,
                self._taken_by_others,
                self._watch_for_rest,
            )
            self._holders_before = self.lease.holders()

    def _environment(self, scratch: Path, of_lease: Mapping[str, str]) -> dict[str, str]:
        return {
            **os.environ,
            "TMPDIR": str(scratch),  # a killed runtime leaves its compiler's files there
            **self.testbed.environment,
            **of_lease,
            leftovers.OWNER_VARIABLE: str(scratch),
        }

    def _quiet_window(self) -> float:
        if not self.testbed.is_hardware:
            return 0.02
        return 0.6 if self.testbed.noise.is_fresh or self.lease.other_jobs(frozenset()) else 0.06

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def measurements(self) -> list[Measurement]:
        return self.vram._measurements if self.vram else []

    def spawn(self, name: str, environment: Mapping[str, str] | None = None) -> Worker:
        # Workers that warm up side by side are charged equal shares, but this one may see other GPUs.
        is_apart = bool(self.vram and environment and len(self.lease.probes) > 1)
        if is_apart and self._workers:
            self.meet_workers()
        if self.vram and self._workers and all(worker._met for worker in self._workers):
            self.vram._expect_arrivals()
        worker = Worker(
            self,
            name,
            environment or {},
            warm=self._warm,
            largest=self.lease.largest_allocation,
        )
        self._workers.append(worker)
        if is_apart:
            self.meet_workers()
        return worker

    def run(
        self,
        command: Sequence[str | os.PathLike[str]],
        name: str,
        environment: Mapping[str, str],
        deadline: float,
    ) -> Program:
        self.meet_workers()
        try:
            child = self.supervisor.start_program(name, command, environment)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
                raise
            raise HarnessError(f"cannot run {command[0]}: {error.strerror}; check its path") from error
        self.last_step = name
        deadline *= self.testbed.timeout_scale
        self._programs.append(Program(self.supervisor, child, deadline, lambda: self._departure(name)))
        return self._programs[-1]

    def meet_workers(self) -> None:
        if self.vram and not self._workers:
            self.spawn("calibration")
        newcomers = [worker for worker in self._workers if not worker._met]
        for worker in newcomers:
            try:
                loaded = worker._meet()
            except Failure as failure:
                if not self.testbed.is_hardware:
                    raise
                # No case has begun. On a shared GPU, this is another job's doing or the machine's.
                trouble = f"{worker.name} cannot start: {failure.symptom}; try `hip-regress doctor`"
                self._incidents.overrule(trouble)
                raise HarnessError(trouble) from failure
            if self.testbed.runtime:
                check_loaded(self.testbed.runtime, worker.name, loaded)
            self.libraries = among(loaded, HIP) if self.testbed.runtime else loaded
        if self.vram and newcomers:
            used = self.last_worker
            self.vram._admit({worker.name: worker for worker in newcomers})
            self.last_worker = used  # the calibration's calls are ours, not the case's

    def departure(self, worker: Worker) -> AbstractContextManager[None]:
        return self._departure(worker.name)

    def kernel_image(self, name: str, source: Path | None) -> bytes:
        self._own_kernels |= {str(Path(source).absolute())} if source else set()
        return kernel_image(self.testbed, name, source)

    def rocm_release(self) -> Release | None:
        return self.testbed.runtime.release if self.testbed.runtime else None

    def last_call(self) -> str:
        return self.last_step

    @contextlib.contextmanager
    def under_test(self) -> Iterator[None]:
        self._settled_step()
        self._note("the step under test begins")
        with self._incidents.under_test():
            yield
            self.supervisor.check_alive()
        self._note("the step under test ends")

    def watching(self, path: Path | None) -> AbstractContextManager[None]:
        """Sees the assertions that a case in that file catches. Ours have none, and are spared the cost."""
        if path is None or path.is_relative_to(CASES):
            return contextlib.nullcontext()
        return self._ledger.watching(path.name)

    def fail(self, error: BaseException, location: str = "") -> None:
        """Takes an exception that ended the case, and the evidence of all that has gone wrong so far."""
        self._incidents.add_ending(error, location)
        self._observe()

    def finish(self) -> Observation:
        """Ends every process, and says what was observed."""
        self._meet_other_jobs()
        self._end_processes()
        try:
            self.lease.check()
            failure = None
        except DeviceError as error:
            self._incidents.add(error)
            failure = str(error)
        seen = replace(self._observe(), raced=self.raced, software=self.software)
        if stuck := self.supervisor.kill_all():
            halt = f"process {stuck[0]} cannot be killed: the GPU may be wedged; have it checked"
            return replace(seen, halt=halt)
        if failure:
            return Observation(error=failure, evidence=seen.evidence)
        return self._audited(seen)

    def conclude(self) -> Attempt:
        """Like `finish`, with all that tells whether the case must run again."""
        seen = self.finish()
        return Attempt(seen, self.measurements, self.noisy, self.other_jobs, self.waits.timings)

    def _observe(self) -> Observation:
        """Takes in the incidents that are new, and sums up all of them."""
        for incident in self._incidents.take():
            seen = self._meaning(incident)
            if not counts(seen, self._counted):
                continue
            if not self._counted:
                self._note_noise(incident.error)
            if not seen.unsupported:
                evidence = gather(self.supervisor, self.lease, self._meter, self._origin_ns, seen.symptom)
                evidence["location"] = incident.location
                evidence["kernels"] = sorted(self._own_kernels)
                seen = replace(seen, evidence=evidence, lead=lead_to(seen.symptom, self.supervisor))
            self._counted.append(Meaning(seen, incident.ended_the_case))
        return summed_up(self._counted)

    def _meaning(self, incident: Incident) -> Observation:
        crowded = self.testbed.is_hardware and (not incident.under_test or self._gpu_is_full())
        seen = interpret(incident.error, incident.under_test, crowded)
        if seen.symptom and (trouble := lack_of_room(self.supervisor.scratch)):
            return Observation(error=f"{trouble} ({seen.symptom})")
        return seen

    def _end_processes(self) -> None:
        if not self._counted:
            self._ledger.await_threads(self.testbed.timeout_scale)
        self._while_correct(self._ledger.write_unfinished)
        self._while_correct(self._complete_the_steps)
        seen = self._observe()
        leaving = [worker for worker in self._workers if not worker._child.may_end]
        if seen.symptom:
            for program in self._programs:
                if program._has_ended() and not program._awaited:
                    with contextlib.suppress(Failure, HarnessError):  # the ledger has them
                        program.wait()
            # A wrong value or a leak of VRAM names no process. It came from the one that was last at work.
            found = [failure.symptom for failure in seen.failures if failure.symptom]
            symptoms = [replace(symptom, process=symptom.process or self.last_worker) for symptom in found]
            let_exit(free_to_exit(leaving, symptoms, self.waits, self._incidents.add), self._incidents.add)
        elif seen.state is Observed.CORRECT:
            let_exit(leaving, self._incidents.add)
        self._while_correct(self._expect_no_strays)

    def _while_correct(self, step: Callable[[], None]) -> None:
        if self._observe().state is Observed.CORRECT:
            try:
                step()
            except Exception as error:
                self.fail(error)

    def _complete_the_steps(self) -> None:
        if not (self.last_worker or self._programs):
            raise HarnessError("the case used no worker or program, so it checked nothing; make a call in it")
        self.meet_workers()
        for program in self._programs:
            if not program._awaited:
                program.wait()
        for worker in self._workers:
            worker._join_unfinished_race()

    def _expect_no_strays(self) -> None:
        for _ in range(round(20 * self.testbed.timeout_scale) + 1):
            if not (strays := self.supervisor.strays()):
                return
            self.supervisor.pump(0.05)
        raise Failure(Leak("children", amount=len(strays), after="the case"))

    def _audited(self, seen: Observation) -> Observation:
        rests_on_readings = seen.state is Observed.CORRECT or any(map(is_measured, seen.failures))
        try:
            if self.vram and rests_on_readings:
                self.vram._audit()
        except HarnessError as error:
            self._note_noise(error)
            certain = tuple(failure for failure in seen.failures if not is_measured(failure))
            return Observation(error=str(error), evidence=seen.evidence, further=certain)
        return seen

    def _gpu_is_full(self) -> bool:
        with contextlib.suppress(HarnessError):
            self._meter.read()
            return max(self._cards.latest) > self.testbed.device.info.vram_total * 0.9
        return False

    def _note_noise(self, error: BaseException) -> None:
        self.noisy = isinstance(error, MeasurementError)
        if self.noisy:
            self.testbed.noise.remember()

    def _meet_other_jobs(self) -> None:
        if self.vram:
            own = [*self.supervisor.living_pids(), *self.supervisor.strays()]
            self.other_jobs = self.lease.other_jobs(frozenset(own))

    def _taken_by_others(self) -> int | None:
        own = len(self.supervisor.living_pids()) + len(self.supervisor.strays())
        return neighbours.growth(self._holders_before, self.lease.holders(), own)

    def _watch_for_rest(self) -> Callable[[], bool]:
        """It gives True once it has proved that no memory can come back any more."""
        if self.lease.queues and self.testbed.device.frees_at_once:
            return partial(self.supervisor.is_at_rest, DeadlockProof(self.lease.queues))
        return bool

    def _departure(self, name: str) -> AbstractContextManager[None]:
        return self.vram._departure(name) if self.vram else contextlib.nullcontext()

    def _settled_step(self) -> str:
        self.meet_workers()
        self.supervisor.check_alive()
        return self.last_step

    def _pause(self, seconds: float) -> None:
        if self.supervisor.children:
            self.supervisor.pump(seconds)
            self.supervisor.check_alive()
        else:
            time.sleep(seconds)

    def _note(self, text: str) -> None:
        self.supervisor.note("", text)
