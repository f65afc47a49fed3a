"""Every rule. A call breaks only the first that fits it."""

from hip_regress._rules import graphs, lifetimes, ordering, piles, ranges, refusals

RULES = (
    refusals.hip_after_fork,
    lifetimes.double_free,
    lifetimes.mismatched_free,
    lifetimes.use_after_close,
    lifetimes.use_after_free,
    ranges.use_after_unmap,
    lifetimes.free_while_open,
    ordering.unordered_free,
    ordering.use_before_allocation,
    ranges.partial_unmap,
    ordering.unmap_in_use,
    ranges.still_mapped,
    ranges.out_of_range,
    ranges.access_not_granted,
    graphs.relaunch_before_free,
    graphs.forbidden_in_capture,
    piles.pile_up,
    ranges.bad_host_access,
    refusals.own_handle,
    refusals.wrong_object,
    refusals.unknown_object,
    refusals.invalid_value,
    refusals.no_room,
    ordering.wait_for_held_work,
)
