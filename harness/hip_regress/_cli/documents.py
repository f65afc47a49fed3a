"""What --json prints of things that no stored file holds. Results in them are as results.json has them."""

from typing import Any

from hip_regress._comparison.changes import Change, Comparison
from hip_regress._comparison.gate import NO, NO_VERDICT, YES, Decision
from hip_regress._comparison.upgrade import Upgrade
from hip_regress._results.nights import Column

_ANSWERS = {YES: "yes", NO: "no", NO_VERDICT: "cannot tell"}


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "old": comparison.old and _side(comparison.old),
        "new": comparison.new and _side(comparison.new),
        "same_stack": comparison.same_stack,
        "differences": [difference._asdict() for difference in comparison.environment],
        "workloads": [
            {"name": name, "old": old and old.to_json(), "new": new and new.to_json()}
            for name, old, new in comparison.workloads
        ],
        "changes": [*map(_change, comparison.changes)],
    }


def upgrade_json(upgrade: Upgrade) -> dict[str, Any]:
    return comparison_json(upgrade.comparison) | {
        "fixed": [change.id for change in upgrade.fixed],
        "avoided": [change.id for change in upgrade.avoided],
        "uncompared": upgrade.uncompared,
    }


def decision_json(decision: Decision) -> dict[str, Any]:
    return {
        "answer": _ANSWERS[decision.exit_status],
        "objections": [
            {
                "id": objection.id or None,
                "answer": _ANSWERS[objection.exit_status],
                "topic": objection.topic,
                "detail": objection.detail,
                "stack": objection.column.label,
            }
            for objection in decision.objections
        ],
        "waived": decision.waived,
        "excluded": decision.excluded,
    }


def _side(column: Column) -> dict[str, Any]:
    basis = column.basis
    return {
        "label": column.label,
        "source": "run" if basis is None else "expected" if basis.is_expected else "record",
        "folder": None if basis else str(column.folder),
        "finished": bool(column.run.finished) and not column.run.halted,
        "excluded": column.run.excluded,
        "environment": column.run.environment,
    }


def _change(change: Change) -> dict[str, Any]:
    return {
        "id": change.id,
        "title": change.title,
        "kind": change.kind.value,
        "worse": change.worse,
        "waived": change.waived,
        "note": change.note,
        "variants": change.variants,
        "old": change.old and change.old.to_json(),
        "new": change.new and change.new.to_json(),
        "others": [*map(_change, change.others)],
    }
