import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from hip_regress._devices.locks import CardLocks
from hip_regress._errors import HarnessError

ONE, TWO = {"a": 1}, {"a": 1, "b": 1}


class Waiter(threading.Thread):
    """Takes a lock in the background, and gives it back at once."""

    def __init__(self, locks, cards, gpus=1, *, exclusive, order=None):
        super().__init__(daemon=True)
        self.hold, self.order = locks.hold(cards, gpus, exclusive), [] if order is None else order
        self.start()

    def run(self):
        with self.hold:
            self.order.append(self)

    def is_blocked(self):
        self.join(0.3)
        return self.is_alive()

    def finishes(self):
        self.join(20)
        return self in self.order


@pytest.fixture
def locks(tmp_path):
    return CardLocks(tmp_path)


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True)])
def test_exclusive_hold_admits_nobody_else(locks, first, second):
    with locks.hold(ONE, 1, exclusive=first):
        waiter = Waiter(locks, ONE, exclusive=second)
        assert waiter.is_blocked()
    assert waiter.finishes()


def test_readers_share_a_card_but_spread_first(locks):
    with ExitStack() as stack:
        assert [stack.enter_context(locks.hold(TWO, 1, exclusive=False)) for _ in range(3)] == [
            ["a"],
            ["b"],
            ["a"],
        ]


def test_waiter_takes_whichever_card_comes_free(locks):
    with locks.hold(TWO, 1, exclusive=True):
        with locks.hold(TWO, 1, exclusive=True) as second:
            waiter = Waiter(locks, TWO, exclusive=True)
            assert second == ["b"] and waiter.is_blocked()
        assert waiter.finishes()


@pytest.mark.parametrize("exclusive", [True, False], ids=["writer among readers", "reader among writers"])
def test_newcomers_cannot_overtake_a_waiter(tmp_path, capfd, exclusive):
    locks, order, said = CardLocks(tmp_path, patience=0.01), [], ""
    with locks.hold(ONE, 1, exclusive=not exclusive):
        first = Waiter(locks, ONE, exclusive=exclusive, order=order)
        while "for GPU a, which another case or run holds" not in said:
            assert first.is_blocked()
            said += capfd.readouterr().err
        second = Waiter(locks, ONE, exclusive=not exclusive, order=order)
        assert second.is_blocked()
    assert second.finishes() and order == [first, second]


def test_crowd_of_one_and_two_card_holders_neither_overlaps_nor_deadlocks(locks):
    inside, overlaps = {"a": [], "b": []}, []

    def work(cards, gpus, exclusive):
        for _ in range(15):
            with locks.hold(cards, gpus, exclusive) as held:
                for card in held:
                    inside[card].append(exclusive)
                time.sleep(0.002)
                overlaps.extend(card for card in held if len(inside[card]) > 1 and any(inside[card]))
                for card in held:
                    inside[card].remove(exclusive)

    plans = [(cards, gpus, x) for cards in (TWO, {"b": 1, "a": 1}) for gpus in (1, 2) for x in (True, False)]
    threads = [threading.Thread(target=work, args=plan, daemon=True) for plan in plans]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert not overlaps and not any(thread.is_alive() for thread in threads)


def test_lock_of_a_killed_process_is_released(locks, tmp_path):
    script = f"""
from pathlib import Path
from hip_regress._devices.locks import CardLocks
with CardLocks(Path({str(tmp_path)!r})).hold({ONE}, 1, True):
    input("held")
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.read(4) == b"held"
        waiter = Waiter(locks, ONE, exclusive=True)
        assert waiter.is_blocked()
        holder.kill()
    assert waiter.finishes()


def test_other_users_can_use_the_folder_and_files_whatever_the_umask(tmp_path):
    before = os.umask(0o077)
    try:
        with CardLocks(tmp_path / "new").hold(ONE, 1, exclusive=True):
            pass
    finally:
        os.umask(before)
    assert (tmp_path / "new").stat().st_mode & 0o7777 == 0o1777
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "new").iterdir()} == {0o444}


@pytest.mark.parametrize("plant", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("elsewhere")])
def test_odd_file_in_the_locks_place_is_refused(locks, tmp_path, plant):
    plant(tmp_path / "hip-regress-a.lock")
    with pytest.raises(HarnessError, match="--lock-dir"), locks.hold(ONE, 1, exclusive=True):
        pass
    assert not (tmp_path / "elsewhere").exists()


def test_unusable_folder_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HarnessError, match="--lock-dir"):
        CardLocks(tmp_path / "file")
