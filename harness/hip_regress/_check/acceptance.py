"""The file in which a project accepts findings, each with its reason."""

from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from hip_regress._check.outcome import NEW, Finding, Kind, Run
from hip_regress._errors import UsageError
from hip_regress._rules.book import RULES
from hip_regress._saved_toml import read_settings, tables_in
from hip_regress._spelling import did_you_mean

DEFAULT_FILE = Path("hip-regress.toml")


class Acceptance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: str
    id: str | None = None
    rule: str | None = None
    test: str | None = None
    where: str | None = None
    runtime: str | None = None

    def covers(self, finding: Finding, run: Run) -> bool:
        test, where = finding.origin.test or "", finding.origin.where or ""
        return (
            finding.kind is (Kind.BUG if self.id else Kind.MISUSE)
            and finding.name.lower() == (self.id or self.rule or "").lower()
            and self.is_about(run)
            and (not self.test or test == self.test or test.startswith((f"{self.test}::", f"{self.test}[")))
            and (not self.where or self.where in (where, where.rpartition(":")[0]))
        )

    def is_about(self, run: Run) -> bool:
        return not self.runtime or f"{run.runtime}.".startswith(f"{self.runtime}.")

    def __str__(self) -> str:
        limits = [
            f"{name} {value}" for name in ("test", "where", "runtime") if (value := getattr(self, name))
        ]
        return ", ".join([self.id or self.rule or "", *limits])


class _File(msgspec.Struct, forbid_unknown_fields=True):
    accept: list[Acceptance] = []


def read_acceptances(path: Path | None, ids: Collection[str]) -> list[Acceptance]:
    if path is None and not DEFAULT_FILE.exists():
        return []
    path = path or DEFAULT_FILE
    text = read_settings(path, "list of accepted findings", "check its path")
    try:
        entries = msgspec.convert(tables_in(str(path), text), _File).accept
    except msgspec.ValidationError as error:
        keys = "a `reason`, an `id` or a `rule`, and perhaps `test`, `where` and `runtime`, all in quotes"
        raise UsageError(f"{path}: {error}; each [[accept]] takes {keys}") from None
    for number, entry in enumerate(entries, 1):
        if trouble := _trouble_with(entry, ids):
            raise UsageError(f"{path}, entry {number}: {trouble}")
    return entries


def accept(entries: Sequence[Acceptance], runs: Sequence[Run]) -> list[str]:
    """Marks the findings. It returns the stale entries: those whose stack and test ran, and found nothing."""
    used = set()
    for run in runs:
        for finding in run.findings:
            for entry in (entry for entry in entries if entry.covers(finding, run)):
                finding.accepted = finding.accepted or entry.reason
                used.add(entry)
    return [str(entry) for entry in entries if entry not in used and any(map(entry.is_about, runs))]


def _trouble_with(entry: Acceptance, ids: Collection[str]) -> str:
    if bool(entry.id) == bool(entry.rule):
        return "give either the `id` of a bug or the name of a `rule`"
    if not entry.reason.strip():
        return "say in `reason` why it is accepted"
    name = entry.id or entry.rule or ""
    bugs, rules = {id.lower(): id for id in (*ids, NEW)}, {rule.name.lower(): rule.name for rule in RULES}
    known, others = (bugs, rules) if entry.id else (rules, bugs)
    if name.lower() not in known:
        if name.lower() in others:
            kind, key = ("a rule, not an ID", "rule") if entry.id else ("an ID, not a rule", "id")
            return f'{name!r} is {kind}; write `{key} = "{name}"`'
        cure = f"{did_you_mean(name, known.values())}copy it from the finding"
        return f"there is no {'ID' if entry.id else 'rule'} {name!r}; {cure}"
    return ""
