"""What a move from one release to another brings, in words. Every form of report takes them from here."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.changes import Change, ChangeKind, describe, worse_ids
from hip_regress._comparison.upgrade import Upgrade
from hip_regress._release import Release
from hip_regress._reports.brevity import FEW_CHANGES
from hip_regress._reports.changes import incompleteness
from hip_regress._reports.screen import fit, row
from hip_regress._reports.terminal import describe_stack
from hip_regress._reports.workload_advice import fixes_for
from hip_regress._reports.workloads import before_and_after, caveat, workload_rows
from hip_regress._results.harm import WRONG_DATA, has_wrong_data
from hip_regress._results.model import WorkloadResult, WorkloadVerdict
from hip_regress._results.nights import Column
from hip_regress._results.stacks import departures, is_virtual
from hip_regress._text import one_line
from hip_regress._variables import describe_settings, settings_of
from hip_regress._verdicts.observation import Observed
from hip_regress._words import Build

_MOST_NAMED = 12


class Move(NamedTuple):
    """One workload on both sides."""

    old: WorkloadResult
    new: WorkloadResult
    trend: str  # "better", "worse" or empty
    advice: list[str]  # for the new side, where it is broken or leaks


class Item(NamedTuple):
    id: str
    title: str
    kind: str  # of the failure, such as "leak"
    words: str


class Section(NamedTuple):
    heading: str
    items: list[Item]
    is_worse: bool = False


def describe_side(column: Column) -> str:
    """The stack, and whether it was run, is on record, or is only expected."""
    basis, environment = column.basis, column.run.environment
    if basis is None:
        unfinished = f"; it {why}" if (why := incompleteness(column.run)) else ""
        return f"the run in {column.folder}: {describe_stack(environment)}{unfinished}"
    record, stack = basis.record, _stack(environment, basis.is_default_mode)
    place = f"on the {record.stack.get('gpu', 'virtual GPU')}, not hardware"
    if record.source:
        place += f"; {record.source}"
    elif record.traits.build == Build.ASSERTIONS:
        place += "; a build with assertions on"
    if not basis.is_expected:
        return f"{stack}, as recorded {place}"
    return (
        f"{stack} is EXPECTED, NOT RUN, so bugs that nobody has reported do not show. It comes from "
        f"the bugs' ranges and the nearest record: {_stack(record.stack, False)}, {place}"
    )


def _stack(environment: Mapping[str, Any], is_default_mode: bool) -> str:
    mode = f"{environment['ipc_mode']} IPC{' (its default)' * is_default_mode}"
    return ", ".join([f"ROCm {environment['rocm_version']} with {mode}", *departures(environment)])


def notes_on(upgrade: Upgrade) -> Iterator[str]:
    old, new = (side.run.environment.get("ipc_mode") for side in (upgrade.old, upgrade.new))
    if old and new and old != new:
        kept = old if upgrade.new.basis else new  # A run's mode cannot be chosen afterwards.
        yield f"the IPC mode changes too, from {old} to {new}; to compare in one, add --ipc-mode {kept}"
    if is_virtual(upgrade.old.run.environment) != is_virtual(upgrade.new.run.environment):
        yield "one side is hardware and the other the virtual GPU, so a change may come from that alone"
    for side in (upgrade.old, upgrade.new):
        version = side.run.environment.get("rocm_version")
        if side.basis and side.basis.is_expected and Release.parse(str(version)).is_prerelease:
            yield f"ROCm {version} may have only some changes of its cycle, so a possible bug counts"
        if settings := describe_settings(settings_of(side.run.environment)):
            yield f"the run had {settings}, which the record did not, so a change may come from that alone"
    if ids := upgrade.uncompared:
        named = ", ".join(ids) if len(ids) <= _MOST_NAMED else f"{len(ids)} IDs"
        yield f"not compared, since one side did not run them: {named}"


def moves(upgrade: Upgrade, catalogue: Catalogue) -> list[Move]:
    advice = {
        workload_row.result.name: workload_row.advice
        for workload_row in workload_rows(upgrade.new.run, catalogue)
    }
    return [
        Move(old, new, _trend(old, new), advice[new.name] if new.verdict.is_failure else [])
        for old, new in upgrade.workloads
    ]


def caveat_of(upgrade: Upgrade) -> str:
    return caveat(side for sides in upgrade.workloads for side in sides)


def _trend(old: WorkloadResult, new: WorkloadResult) -> str:
    if old.verdict is new.verdict or WorkloadVerdict.UNKNOWN in (old.verdict, new.verdict):
        return ""
    return "better" if new.verdict.severity < old.verdict.severity else "worse"


def sections(upgrade: Upgrade) -> list[Section]:
    """Empty sections are left out."""
    expected = "expected to be " * upgrade.is_expected
    found = (
        Section(f"{expected}fixed", [*map(_item, upgrade.fixed)]),
        Section(f"{expected}new or worse", [*map(_item, upgrade.worse)], is_worse=True),
        Section(f"{expected}gone, though not known to be fixed", [*map(_item, upgrade.avoided)]),
        Section(f"other {'expected ' * upgrade.is_expected}changes", [*map(_item, upgrade.other)]),
    )
    return [section for section in found if section.items]


def _item(change: Change) -> Item:
    symptoms = next((side.symptoms for side in (change.new, change.old) if side and side.symptoms), ())
    kind = WRONG_DATA if has_wrong_data(symptoms) else symptoms[0].kind if symptoms else ""
    ways = (change, *change.others)
    words = "; also ".join(_one_way(way, way.kind is change.kind) for way in ways)
    return Item(change.id, change.title, kind, words)


def _one_way(change: Change, is_as_headed: bool) -> str:
    """Where a failure comes or goes, the section's heading says which, and the failure is enough."""
    sides = [side for side in (change.old, change.new) if not side or side.observed is not Observed.CORRECT]
    is_plain = is_as_headed and len(sides) == 1 and change.kind is not ChangeKind.CHANCE
    words = (
        describe(sides[0])
        if is_plain and sides[0] and sides[0].symptom
        else f"{change.before} -> {change.after}"
    )
    return "; ".join(filter(None, ["".join(f"[{name}] " for name in change.variants) + words, change.note]))


def summary(upgrades: Sequence[Upgrade]) -> str:
    """As in "31 fixed, 4 new or worse; workloads: 6 better, 1 worse, 2 broken"."""
    fixed = {change.id for upgrade in upgrades for change in upgrade.fixed}
    worse = {change.id for upgrade in upgrades for change in upgrade.worse}
    pairs = [sides for upgrade in upgrades for sides in upgrade.workloads]
    trends = Counter(_trend(*sides) for sides in pairs)
    stuck = Counter(new.verdict for old, new in pairs if old.verdict is new.verdict)
    text = f"{len(fixed)} fixed, {len(worse)} new or worse"
    if pairs:
        text += f"; workloads: {trends['better']} better, {trends['worse']} worse"
        text += f", {stuck[WorkloadVerdict.BROKEN]} still broken"
    if leaking := stuck[WorkloadVerdict.LEAKS]:
        text += f", {leaking} still leaking"
    return f"expected, not run: {text}" if any(upgrade.is_expected for upgrade in upgrades) else text


def title(upgrades: Sequence[Upgrade]) -> str:
    olds, news = zip(*((upgrade.old, upgrade.new) for upgrade in upgrades), strict=True)
    old, new = (
        " and ".join(dict.fromkeys(str(column.run.environment.get("rocm_version")) for column in side))
        for side in (olds, news)
    )
    return f"ROCm {old} -> {new}"


def upgrade_lines(upgrades: Sequence[Upgrade], catalogue: Catalogue, width: int | None) -> Iterator[str]:
    for upgrade in upgrades:
        yield row("from  ", describe_side(upgrade.old), "", width)
        yield row("to    ", describe_side(upgrade.new), "", width)
        yield from (row("note  ", note, "", width) for note in notes_on(upgrade))
        if found := moves(upgrade, catalogue):
            heading = f"workloads{', as expected' * upgrade.is_expected} ({caveat_of(upgrade)}):"
            yield from ("", fit(heading, width))
            room = max(len(move.new.name) for move in found)
            for old, new, trend, _ in found:
                before, after = before_and_after(old, new)
                words = f"still {after}" if before == after else f"{before} -> {after}"
                fixes = (
                    "; ".join(fixes_for(new, upgrade.new.run, catalogue)) if new.verdict.is_failure else ""
                )
                yield row(f"  {one_line(new.name):<{room}}  {trend:<6}  ", words, fixes, width)
        for section in sections(upgrade):
            yield from ("", f"{section.heading} ({len(section.items)}):")
            room = max(len("error"), *(len(item.kind) for item in section.items))
            for item in section.items:
                yield row(f"  {item.id:<9}  {item.kind:<{room}}  ", item.title, item.words, width)
        yield ""
    if sum(len(upgrade.comparison.changes) for upgrade in upgrades) > FEW_CHANGES:
        for upgrade in upgrades:
            yield from _in_brief(upgrade, width)
    yield fit(f"{title(upgrades)}: {summary(upgrades)}", width)
    if worse := worse_ids(upgrade.comparison for upgrade in upgrades):
        expected = "expected to be " * any(upgrade.is_expected for upgrade in upgrades)
        yield fit(f"{expected}worse: {', '.join(worse)}", width)


def _in_brief(upgrade: Upgrade, width: int | None) -> Iterator[str]:
    """The sides and the workloads again, for the end of a list that has pushed them off the screen."""
    yield fit(one_line(f"{upgrade.old.label} -> {upgrade.new.label}:"), width)
    names: dict[str, list[str]] = {"worse": [], "still broken": [], "better": []}
    for old, new in upgrade.workloads:
        is_stuck = old.verdict is new.verdict is WorkloadVerdict.BROKEN
        if trend := "still broken" if is_stuck else _trend(old, new):
            names[trend].append(new.name if is_stuck else f"{new.name} ({new.verdict})")
    for trend, alike in names.items():
        if alike:
            yield row(f"  {trend:<12}  ", ", ".join(alike), "", width)
