"""The few facts with which an upstream report begins. What is not known is said to be so."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.attribution import bug_met, confirmed_in, origin_of
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import SOURCE_KINDS, Measured, Record, records, seen_on
from hip_regress._catalogue.wording import describe_fix, name_recorded, short
from hip_regress._comparison.sought import bug_of
from hip_regress._release import Release
from hip_regress._reports.markdown import link, plain
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.model import Environment, VariantResult
from hip_regress._results.stacks import device_of
from hip_regress._text import counted
from hip_regress._words import Build, DeviceKind

_UNKNOWN = "not known"
_WHOSE = "hip-regress's"  # Someone else sends the report, so "our" would mean the sender.
_PLACES = {DeviceKind.VIRTUAL: "on the virtual GPU", DeviceKind.AMD: "on hardware"}
_SHOWS, _THIS_REPORT = "shows it", "this report's"
_ORIGINS = {
    "Debian": "Debian's packages, not AMD's build",
    "conda-forge": "conda-forge's packages, not AMD's build",
    "index": "AMD's own build, from its index of Python wheels",
    "wheel": "the reporter's installed copy of AMD's Python wheel",
    "distribution": "the build in /usr of the reporter's Linux distribution",
    "system": "the reporter's installation in /opt, where AMD's packages go",
}


@dataclass(frozen=True)
class Known:
    """A bug on record, and the stack on which the report met it."""

    entry: Entry
    bug: Bug
    stack: StackTraits


class _Check(NamedTuple):
    release: Release
    outcome: str
    place: str
    note: str  # empty for a release as its packager built it

    def __str__(self) -> str:
        return f"ROCm {self.release}{f' ({self.note})' if self.note else ''} {self.outcome} {self.place}"


def bugs_behind(
    catalogue: Catalogue, entry: Entry | None, result: VariantResult, environment: Environment
) -> tuple[Bug | None, Known | None]:
    """The case's own bug, and the one to report, which for a replay or a hunt's finding is another ID's."""
    if not (entry and result.symptom):
        return None, None
    if bug := bug_of(entry, result, environment):
        stack = StackTraits.of(environment)
        return bug, Known(*origin_of(catalogue, bug, result.symptom, stack) or (entry, bug), stack)
    id = confirmed_in(entry, describe_stack(environment))
    if id in result.resembles and (other := catalogue.get(str(id))):
        stack = StackTraits.of(environment)
        if bug := bug_met(other, None, result.symptom, stack):
            return None, Known(other, bug, stack)
    return None, None


def of_known_bug(known: Known, environment: Environment) -> Iterator[tuple[str, str]]:
    """Labels, each with its Markdown."""
    entry, bug = known.entry, known.bug
    variants = [variant for variant in entry.variants if bug in bugs_of(entry.known, variant)]
    checks = _this_run(environment)
    for record in records(*_PLACES):
        found = [measured for variant in variants if (measured := record.of(entry, variant))]
        # Whatever its release, a stack of another kind could not have shown it.
        if applies(bug, replace(entry.runs_on(record.traits), release=known.stack.release)):
            checks += _check(record, found, record.shows(entry, bug), bug.intermittent)
    yield "Cause", plain(bug.cause or _UNKNOWN)
    if bug.cause:
        yield "Where", plain(bug.where or "the file and the function are not known")
    yield "First bad release", plain(_first_bad(bug.since, checks))
    yield "First bad commit", link(bug.introduced_by) if bug.introduced_by else _UNKNOWN
    yield "Newest checked release", plain(_newest(checks))
    yield "Status", plain(describe_fix(bug)) + (f", {link(bug.fix)}" if bug.fix else "")
    for device, place in _PLACES.items():
        is_here = device_of(environment) == device
        others = [
            release
            for release in seen_on(device, entry, bug)
            if release != known.stack.release or not is_here
        ]
        parts = ["in this report"] * is_here + [f"with {name_recorded(others, _WHOSE)}"] * bool(others)
        yield f"Seen {place}", plain(", and ".join(parts) or "not by hip-regress")
    told = [f"reported on {', '.join(bug.reported_on)}"] if bug.reported_on else []
    told += [f"read in the source, or reported, up to {short(bug.checked_to)}"] if bug.checked_to else []
    if told:
        yield "Only reported or read", plain("; ".join(told))


def of_new_failure(
    symptom: Symptom, environment: Environment, entry: Entry | None = None, variant: str = ""
) -> Iterator[tuple[str, str]]:
    """The records tell how one of our own cases has done on other releases."""
    checks = _this_run(environment)
    chosen = [candidate for candidate in entry.variants if candidate.name == variant] if entry else []
    for record in records(*_PLACES):
        is_alike = all(record.stack[name] == environment.get(name) for name in ("ipc_mode", "driver"))
        if entry and chosen and is_alike and (measured := record.of(entry, chosen[0])):
            shows = any(same_failure(symptom, other) for other in measured.symptoms)
            checks += _check(record, [measured], shows)
    yield "Cause", _UNKNOWN
    yield "First bad release", plain(_first_bad(None, checks))
    yield "Newest checked release", plain(_newest(checks))


def whose_build(environment: Environment) -> str:
    hashes = environment.get("library_hashes")
    twins = (record for record in records(DeviceKind.VIRTUAL) if record.stack.get("library_hashes") == hashes)
    if source := next((record.source for record in twins if hashes), None):
        point = f"{SOURCE_KINDS[source.kind]} (rocm-systems {source.commit[:10]})"
        whose = f"{_WHOSE} build of AMD's source at {point}, not AMD's release"
    elif origin := environment.get("runtime_origin"):
        whose = _ORIGINS.get(origin, "a tree that the reporter named; who built it is not recorded")
    else:
        whose = _UNKNOWN
    if base := environment.get("borrows_from"):
        whose += f", with ROCr from the packaged {base}"
    return whose + (", with assertions on" if environment.get("build") == Build.ASSERTIONS else "")


def _this_run(environment: Environment) -> list[_Check]:
    release = Release.at_start_of(str(environment.get("rocm_version")))
    place = {str(device): place for device, place in _PLACES.items()}.get(device_of(environment))
    return [_Check(release, _SHOWS, place, _THIS_REPORT)] if release and place else []


def _check(record: Record, found: list[Measured], shows: bool, is_intermittent: bool = False) -> list[_Check]:
    """None, if that record has no verdict on these variants."""
    if not (runs := max((measured.runs for measured in found), default=0)):
        return []
    passes = f"passed {counted(runs, 'run')}, perhaps by chance," if is_intermittent else "does not show it"
    fails = any(measured.failures for measured in found)
    outcome = _SHOWS if shows else "fails for another reason" if fails else passes
    note = f"{_WHOSE} build of AMD's source" if record.source else ""
    return [_Check(record.release, outcome, _PLACES[DeviceKind(record.traits.device)], note)]


def _first_bad(since: Release | None, checks: list[_Check]) -> str:
    """A release that passes bounds the search only on a device that can show the bug."""
    start = f"ROCm {short(since)}" if since else _UNKNOWN
    first = min((check for check in checks if check.outcome == _SHOWS), key=_order, default=None)
    if first is None or (since is None and len(checks) == 1):
        return start
    bound = min(first.release, since or first.release)
    earlier = [check for check in checks if check.place == first.place and check.release < bound]
    before = max(earlier, key=_order, default=None)
    if since is None:
        return f"{start}; {before}, and {first}" if before else f"{start}; already {first}"
    if before:
        return f"{start}; before that, {before}"
    return f"{start}, as far as is on record; no earlier release has a verdict {first.place}"


def _newest(checks: list[_Check]) -> str:
    """For each device apart."""
    by_place = {check.place: check for check in sorted(checks, key=_order)}
    return "; ".join(map(str, by_place.values())) or _UNKNOWN


def _order(check: _Check) -> tuple[Release, bool, bool]:
    return check.release, check.outcome == _SHOWS, check.note == _THIS_REPORT
