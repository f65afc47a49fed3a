"""An allocation node that gets no address is refused.

In the report, AMD's own tests got success and a null pointer for an allocation node. The case brings that
about by asking for more addresses than a process has.
"""

from hip_regress import NULL, Bug, Fact, GiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipErrorOutOfMemory

TOO_MUCH = 1024 * 1024 * GiB


@reproducer("GRAPH-021")
@variants(size={"too much": TOO_MUCH, "2 MiB": control(2 * MiB)})
def test_node_has_an_address(worker: Worker, size: int) -> None:
    graph = worker.hipGraphCreate()
    with under_test():
        if size == TOO_MUCH:
            with fails_with(hipErrorOutOfMemory, hipErrorInvalidValue):
                worker.hipGraphAddMemAllocNode(graph, [], size)
        else:
            _, buffer = worker.hipGraphAddMemAllocNode(graph, [], size)
            expect("pointer", buffer, differs_from=NULL)


case_notes(
    test_node_has_an_address,
    reports=["https://github.com/ROCm/rocm-systems/issues/6680"],
    known=[
        Bug(
            Wrong("hipGraphAddMemAllocNode"),
            title="hipGraphAddMemAllocNode reports success with a null pointer",
            trigger=When("hipGraphAddMemAllocNode", Fact.NO_ROOM),
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6797",
            cause="hipGraphAddMemAllocNode in CLR's hip_graph.cpp does not check the address that the node "
            "gets, and returns the status of adding the node.",
            where="hipGraphAddMemAllocNode in CLR's hip_graph.cpp",
        )
    ],
    workaround="Check the node's pointer for null, as well as the call's result.",
)
