import os
import socket
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress._wire.channel import Channel

MESSAGES = st.lists(st.tuples(st.text(), st.integers(), st.binary(), st.booleans()), min_size=1, max_size=8)
seeded = settings(derandomize=True, deadline=None, database=None)


def whole_message(channel):
    while (message := channel.receive()) is None:
        pass
    return message


def wire_bytes(messages):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        for message in messages:
            Channel(ours).send(message)
        return theirs.recv(1 << 20)


@seeded
@given(MESSAGES, st.integers(1, 40))
def test_messages_survive_any_fragmentation(messages, piece):
    data, received = wire_bytes(messages), []
    ours, theirs = socket.socketpair()
    with ours, theirs:
        channel = Channel(theirs)
        theirs.setblocking(False)
        for at in range(0, len(data), piece):
            ours.sendall(data[at : at + piece])
            received += iter(channel.receive, None)
    assert received == messages


@seeded
@given(MESSAGES, st.data())
def test_truncated_message_is_an_end_and_never_a_value(messages, data):
    whole = wire_bytes(messages[:1])
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with theirs, pytest.raises(EOFError):
        whole_message(Channel(theirs))


def test_descriptor_arrives_with_a_message_larger_than_the_socket():
    ours, theirs = map(Channel, socket.socketpair())
    reading, writing = os.pipe()
    message = os.urandom(3 << 20)
    sender = threading.Thread(target=ours.send, args=(message, writing))
    sender.start()
    assert whole_message(theirs) == message
    sender.join()
    os.write(theirs.take_descriptor(), b"through")
    assert os.read(reading, 99) == b"through"


def test_sending_to_a_peer_that_never_reads_gives_up():
    ours, _theirs = map(Channel, socket.socketpair())
    ours.limit_waits(0.1, 0.1)
    with pytest.raises(BlockingIOError):
        ours.send(bytes(8 << 20))
