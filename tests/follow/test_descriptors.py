"""An exported descriptor is followed through /proc, also while it waits in a socket."""

import os
import socket

import pytest

from hip_regress._calls.call import Call
from hip_regress._follow.descriptors import Descriptors
from hip_regress._state.state import State
from hip_regress._state.verbs import apply


@pytest.mark.parametrize("look", [Descriptors.look, Descriptors.glance])
def test_memory_is_held_until_the_last_descriptor_is_closed(look):
    state, pid, descriptors = State(), os.getpid(), Descriptors(lambda _: "us")

    def held_after(calls):
        for call in calls:
            apply(state, call)
        return state.held[0]

    exported = os.memfd_create("exported")
    held_after([Call("hipMemCreate", "us", pid, {"size": 4096}, {"handle": 8})])
    export = Call("hipMemExportToShareableHandle", "us", pid, {"handle": 8}, {"fd": exported})
    held_after(descriptors.around(export, pid, [pid]))
    assert held_after([Call("hipMemRelease", "us", pid, {"handle": 8})]) == 4096

    assert held_after(look(descriptors, [pid])) == 4096
    sender, receiver = socket.socketpair()
    with sender, receiver:
        socket.send_fds(sender, [b"x"], [exported])
        os.close(exported)
        assert held_after(look(descriptors, [pid])) == 4096
        _, (received,), _, _ = socket.recv_fds(receiver, 1, 1)
        assert held_after(look(descriptors, [pid])) == 4096
        os.close(received)
        assert held_after(look(descriptors, [pid])) == 0
    assert not descriptors
