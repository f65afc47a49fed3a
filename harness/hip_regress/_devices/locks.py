"""Readers-writer locks on whole cards, between processes, users and containers.

They are flocks, so the kernel releases them however their holder ends. Each card has two files. Everyone
passes through its queue file to lock its card file, and whoever must wait stays in the queue file. That keeps
newcomers out, so neither readers nor writers starve.
"""

import fcntl
import os
import stat
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hip_regress._errors import HarnessError

# Not TMPDIR: every user of the machine must arrive at the same folder.
DEFAULT_FOLDER = Path("/tmp")
_POLL_SECONDS = 0.02
_NOTICES_TO_GIVE_UP = 120  # in units of the wait before the first notice: 20 minutes


class CardLocks:
    def __init__(self, folder: Path | None = None, patience: float = 10) -> None:
        self._folder = (folder or DEFAULT_FOLDER).absolute()
        self._patience = patience
        # By the time that a case waits, pytest is capturing descriptor 2.
        self._stderr = os.dup(2)
        weakref.finalize(self, os.close, self._stderr)
        try:
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
                self._folder.chmod(0o1777)
        except OSError as error:
            raise self._failure(self._folder, error.strerror) from error

    @contextmanager
    def hold(self, cards: Mapping[str, int], gpus: int, exclusive: bool) -> Iterator[list[str]]:
        """Wait for any of `cards` (name: its number of GPUs) that have `gpus` GPUs between them."""
        with ExitStack() as held:
            yield self._wait(held, cards, gpus, exclusive)

    def _wait(self, held: ExitStack, cards: Mapping[str, int], gpus: int, exclusive: bool) -> list[str]:
        began = time.monotonic()
        next_notice = self._patience
        queued: list[str] = []

        def take(stack: ExitStack, card: str, must_be_idle: bool) -> bool:
            with ExitStack() as passing:
                if card not in queued and self._lock(passing, card, "queue", fcntl.LOCK_EX) is None:
                    return False
                descriptor = self._lock(stack, card, "lock", fcntl.LOCK_EX if must_be_idle else fcntl.LOCK_SH)
                if descriptor is not None and not exclusive:
                    # Converting a flock is not atomic, but nobody else is past the queue file.
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
                return descriptor is not None

        def join(stack: ExitStack, card: str) -> bool:
            return self._lock(stack, card, "queue", fcntl.LOCK_EX) is not None

        with ExitStack() as queues:
            while True:
                # Readers look for an idle card first, which spreads them over the machine.
                taken = _gather(held, cards, gpus, lambda stack, card: take(stack, card, True))
                if not taken and not exclusive:
                    taken = _gather(held, cards, gpus, lambda stack, card: take(stack, card, False))
                if taken:
                    return taken
                queued = queued or _gather(queues, cards, gpus, join)
                if (waited := time.monotonic() - began) >= next_notice:
                    if waited > _NOTICES_TO_GIVE_UP * self._patience:
                        raise HarnessError(f"gave up: {self._describe_wait(waited, cards)}")
                    next_notice += 6 * self._patience
                    with suppress(OSError):
                        os.write(
                            self._stderr, os.fsencode(f"hip-regress: {self._describe_wait(waited, cards)}\n")
                        )
                time.sleep(_POLL_SECONDS)

    def _describe_wait(self, waited: float, cards: Mapping[str, int]) -> str:
        return (
            f"waited {waited:.0f} s for GPU {' or '.join(cards)}, which another case or run holds; "
            f"`lslocks` shows who has locked {self._folder}/hip-regress-*"
        )

    def _lock(self, stack: ExitStack, card: str, suffix: str, operation: int) -> int | None:
        path = self._folder / f"hip-regress-{card.replace(':', '-')}.{suffix}"
        try:
            with ExitStack() as opened:
                descriptor = _open(path)
                opened.callback(os.close, descriptor)
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise self._failure(path, "it is not a plain file")
                fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
                stack.push(opened.pop_all())
                return descriptor
        except BlockingIOError:
            return None
        except OSError as error:
            raise self._failure(path, error.strerror) from error

    @staticmethod
    def _failure(path: Path, reason: str | None) -> HarnessError:
        return HarnessError(
            f"cannot lock the GPU through {path}: {reason}; give --lock-dir a local folder that all "
            "its users can write to"
        )


def _gather(
    keep: ExitStack, cards: Mapping[str, int], gpus: int, take: Callable[[ExitStack, str], bool]
) -> list[str]:
    """Enough cards or none: holding some while waiting for others could deadlock."""
    taken = []
    with ExitStack() as stack:
        for card in cards:
            if take(stack, card):
                taken.append(card)
                if sum(cards[name] for name in taken) >= gpus:
                    keep.push(stack.pop_all())
                    return taken
    return []


def _open(path: Path) -> int:
    """Open a file that may be another user's, or a trap: follow no link, wait on no FIFO, write nothing."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    # O_CREAT on another user's file in a sticky folder fails under fs.protected_regular; O_EXCL does not.
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o444)
    except FileExistsError:
        try:
            return os.open(path, flags)
        except PermissionError:
            time.sleep(0.2)  # its creator may be about to undo their umask
            return os.open(path, flags)
    os.fchmod(descriptor, 0o444)
    return descriptor
