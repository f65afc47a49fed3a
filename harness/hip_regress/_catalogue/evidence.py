"""What was seen of a bug on the releases and the GPU that someone asks about, in a few words."""

from collections.abc import Sequence

from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import records, seen_on
from hip_regress._catalogue.search import Query
from hip_regress._catalogue.wording import name_recorded
from hip_regress._words import DeviceKind

_PLACES = {DeviceKind.VIRTUAL: "the virtual GPU", DeviceKind.AMD: "hardware"}


def describe_evidence(entry: Entry, bug: Bug, queries: Sequence[Query]) -> str:
    """It says "seen" only of a release that was run, and names that release."""
    target, is_narrowed = queries[0].target, any(query.releases for query in queries)
    parts, was_tried = [], False
    for device, place in _PLACES.items():
        own = [record for record in records(device) if target in (None, record.traits.target)]
        asked = [record for record in own if any(query.covers(record.release) for query in queries)]
        was_tried |= any(record.trials(entry, bug) for record in asked)
        shown = [record.release for record in own if record.shows(entry, bug)]
        # A case that states where its bug was seen does not name the GPU.
        everywhere = sorted(set(shown)) if target else seen_on(device, entry, bug)
        if seen := [release for release in everywhere if any(query.covers(release) for query in queries)]:
            named = seen if is_narrowed else seen[-1:]
            words = name_recorded(named) if device == DeviceKind.VIRTUAL else ", ".join(map(str, named))
            parts.append(f"seen on {place}{', last' * (named != seen)} with {words}")
    if parts:
        return "; ".join(parts)
    if not any(seen_on(device, entry, bug) for device in _PLACES):
        return "only reported"
    where = " and ".join(["that release"] * is_narrowed + ["that GPU"] * bool(target))
    return f"it did not show on {where}" if was_tried else f"expected; not run on {where}"
