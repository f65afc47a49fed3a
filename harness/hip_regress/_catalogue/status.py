"""What the measured records say of each case, in words."""

from dataclasses import dataclass

from hip_regress._calls.symptoms import Error, Symptom, Wrong
from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import Measured, Record, records, seen_on
from hip_regress._words import Build, DeviceKind


@dataclass(frozen=True)
class Status:
    words: str
    share: str = ""  # of the runs that failed, for a bug that comes and goes
    is_bug: bool = False

    def __str__(self) -> str:
        return f"{self.words} ({self.share})" if self.share else self.words


def status_of(entry: Entry, record: Record) -> Status:
    found = [(variant, measured) for variant in entry.variants if (measured := record.of(entry, variant))]
    if not found:
        return Status("not run")
    stopped = [(variant, measured) for variant, measured in found if not measured.runs]
    failed = [measured for _, measured in found if measured.failures]
    # A known symptom proves nothing while the control cannot run.
    if failed and not any(variant.is_control for variant, _ in stopped):
        return _failing([bug for bug in entry.known if record.shows(entry, bug)], failed)
    some_passed = not failed and any(measured.runs and not variant.is_control for variant, measured in found)
    partly = "partly " if some_passed else ""
    if blocker := next((measured.blocked_by for _, measured in stopped if measured.blocked_by), None):
        return Status(f"{partly}blocked by {blocker}")
    if stopped:
        return Status(f"{partly}n/a")
    if len(found) < len(entry.variants):
        return Status("partly run")
    if any(record.trials(entry, bug) and not bug._is_open_on(record.release) for bug in entry.known):
        return Status("not reproduced")
    return Status("ok")


def _failing(bugs: list[Bug], failed: list[Measured]) -> Status:
    words = " or ".join(sorted({_kind(symptom) for measured in failed for symptom in measured.symptoms}))
    if bugs and all(bug.build == Build.ASSERTIONS for bug in bugs):
        words += ", with assertions on"
    failures, runs = sum(measured.failures for measured in failed), sum(measured.runs for measured in failed)
    share = f"{failures} of {runs}" if failures < runs or any(bug.intermittent for bug in bugs) else ""
    if bugs and all(bug.is_difference for bug in bugs):
        return Status(f"differs: {words}", share)
    return Status(words, share, is_bug=True)


def _kind(symptom: Symptom) -> str:
    if isinstance(symptom, Error) and symptom.code is not None:
        return f"error {int(symptom.code)}"
    return "wrong result" if isinstance(symptom, Wrong) else symptom.kind


def sighting_kinds(entry: Entry, bug: Bug) -> list[str]:
    places = {DeviceKind.VIRTUAL: "seen on the virtual GPU", DeviceKind.AMD: "seen on hardware"}
    return [words for device, words in places.items() if seen_on(device, entry, bug)] or ["only reported"]


def hardware_name(record: Record) -> str:
    text = "{gpu} ({target}), ROCm {rocm_version} {ipc_mode}, {driver} driver".format_map(record.stack)
    text += ", assertions on" if record.traits.build == Build.ASSERTIONS else ""
    return text + "".join(f", {name}={value}" for name, value in record.stack.get("variables", {}).items())


def on_cuda(entry: Entry) -> dict[str, str] | None:
    """A failure there is never recorded, since no bug of ours explains one."""
    for record in records(DeviceKind.CUDA):
        found = [measured for variant in entry.variants if (measured := record.of(entry, variant))]
        if len(found) == len(entry.variants):
            reason = next((measured.unsupported or "" for measured in found if not measured.runs), "")
            return {
                "outcome": "unsupported" if reason else "passed",
                "reason": reason,
                "driver": record.stack["driver_version"],
                **{name: record.stack[name] for name in ("gpu", "cuda_version")},
                "date": found[0].date or record.stack["date"],
            }
    return None


def cuda_machine(record: Record, date: str | None = None) -> str:
    machine = "{gpu}, CUDA {cuda_version}, driver {driver_version}".format_map(record.stack)
    return f"{machine}, {date or record.dates}"


def describe_on_cuda(entry: Entry) -> str:
    if entry.no_cuda_reference:
        return f"CUDA is no reference: {entry.no_cuda_reference}"
    if (seen := on_cuda(entry)) is None:
        return "no run on CUDA is on record"
    said = f"reached no verdict on CUDA: {seen['reason']}" if seen["reason"] else "passes on CUDA"
    return f"{said} ({cuda_machine(records('cuda')[0], seen['date'])})"
