"""Takes the readings of VRAM use from which `leaks` judges, and sees to it that each means something."""

import contextlib
from collections.abc import Callable, Set
from dataclasses import dataclass
from time import monotonic, sleep

from hip_regress._calls.call import Call
from hip_regress._devices.base import Lease
from hip_regress._diagnose.debts import Debt
from hip_regress._diagnose.holdings import Holdings, card_of
from hip_regress._diagnose.leaks import Leaks
from hip_regress._errors import HarnessError
from hip_regress._follow.following import Following
from hip_regress._follow.roles import ROLES, Role
from hip_regress._session.meter import Meter
from hip_regress._wire.leftovers import is_alive

_INTERVAL = 0.1
_PAUSES, _PAUSE_SECONDS = 256, 2.0  # that one function may take for readings at a stretch


@dataclass
class Card:
    device: int  # the first of the lease's that is on it
    meter: Meter
    leaks: Leaks
    trouble: str = ""  # why no leak can be told there
    before_overhead: int = 0


class Gauge:
    """`living` are the processes that use HIP. `catch_up` reads their latest calls, and `take` adds one."""

    def __init__(
        self,
        following: Following,
        holdings: Holdings,
        lease: Lease,
        free_deadline: float,
        living: Set[int],
        catch_up: Callable[[], None],
        take: Callable[[Call], None],
    ) -> None:
        self.holdings, self._following, self._take, board = holdings, following, take, following.board
        self.cards: dict[str, Card] = {}
        self._board, self._lease, self._living, self._catch_up = board, lease, living, catch_up
        start = monotonic()
        for device, name in enumerate(map(card_of, lease.addresses)):
            if name not in self.cards:
                meter = Meter(lease.probes[device], sleep)
                leaks = Leaks(self.holdings, self.holdings.shares[name], meter.read, free_deadline)
                self.cards[name] = Card(device, meter, leaks)
        # A slow probe is asked seldom.
        self._seconds = monotonic() - start
        self._most_pauses = self._pauses_for_close = max(4, min(_PAUSES, int(_PAUSE_SECONDS / self._seconds)))
        board.allow_pauses(self._most_pauses, self._most_pauses)
        self._next_reading = 0.0
        self._mixed = False  # since the last reading that counted, memory may have been taken too
        self._overhead_began: object = None

    @property
    def used_cards(self) -> list[Card]:
        return [card for card in self.cards.values() if card.leaks.share.is_used]

    @property
    def leaks(self) -> list[tuple[Card, Debt]]:
        """The largest first."""
        found = [(card, leak) for card in self._watched for leak in card.leaks.debts.leaks]
        return sorted(found, key=lambda pair: -pair[1].amount)

    @property
    def _watched(self) -> list[Card]:
        return [card for card in self.used_cards if not card.trouble]

    def close(self) -> None:
        for card in self.cards.values():
            card.meter.close()

    def look(self, is_paused: bool) -> None:
        """`is_paused` if a thread waits for this reading."""
        is_due = monotonic() >= self._next_reading
        if is_due:
            self._next_reading = monotonic() + max(_INTERVAL, 50 * self._seconds)
            self._board.allow_pauses(1, self._most_pauses)
        if is_due or is_paused:
            self._measure(is_paused)

    def note(self, call: Call) -> None:
        for card in self.cards.values():
            card.leaks.debts.note(call)

    def admit(self) -> None:
        self._mixed = True

    def end(self, process: str, has_exited: bool) -> None:
        self._conclude()
        self._take(Call("exit" if has_exited else "kill", process))
        self._mixed = True

    def settle(self) -> None:
        """A process is about to end, so this is the driver's last chance."""
        self._measure(is_paused=True)
        while self._living and any(card.leaks.is_undecided for card in self._watched):
            sleep(0.01)
            self._measure(is_paused=False)
        self._conclude()

    def note_overhead(self, thread: int, has_ended: bool) -> None:
        """A free may be the first call that needs a queue, and a queue takes much memory."""
        earlier, self._overhead_began = self._overhead_began, (thread, self.holdings.calls, len(self._living))
        is_alone = earlier == self._overhead_began
        for card in self._watched:
            before = card.before_overhead
            with contextlib.suppress(HarnessError):  # the next reading reports it
                card.before_overhead = card.meter.read()
            if has_ended and is_alone:
                card.leaks.allow(card.before_overhead - before)
        self._mixed |= self._is_moving_memory(but=thread) or (has_ended and not is_alone)

    def _conclude(self) -> None:
        own_pids = frozenset({*self._living, *self._following.family})
        for card in self._watched:
            card.leaks.conclude()
            if card.leaks.debts.leaks and (others := self._lease.other_jobs_on(card.device, own_pids)):
                card.trouble = f"memory is missing, but the GPU is also in use by {', '.join(others)}"

    def _measure(self, is_paused: bool) -> None:
        header, holdings = self._board.header, self.holdings
        header.gave = 0
        if header.took:
            header.took, self._mixed = 0, True
        self._catch_up()
        for call in self._following.glance_at_descriptors():
            self._take(call)
        before, readings = self._balances(), []
        for card in self._watched:
            try:
                used = card.meter.read()
                if is_paused and not self._mixed and not self._is_moving_memory():
                    used = card.leaks.wait_for_device(used)
                readings.append((card, used))
            except HarnessError as error:
                card.trouble = str(error)
        is_still = not self._is_moving_memory() and all(map(is_alive, self._living))
        self._catch_up()
        self._mixed |= bool(header.took)
        if is_still and before == self._balances():
            for card, used in readings:
                card.leaks.add(used, not self._mixed, is_paused)
            self._mixed = False
            if any(card.leaks.is_short for card, _ in readings):
                self._take(Call("measure"))
        if holdings.behind_descriptors and self._pauses_for_close:  # close() is no call that we follow
            self._pauses_for_close -= 1
            header.gave = 1

    def _balances(self) -> list[tuple[int, int]]:
        return [(card.leaks.share.held, card.leaks.share.given_back) for card in self.used_cards]

    def _is_moving_memory(self, but: int = 0) -> bool:
        return any(
            entry.sequence % 2
            and entry.thread != but
            and entry.pid in self._living
            and not ROLES.get(entry.function, 0) & Role.QUIET
            for entry in self._board.threads()
        )
