"""Splits a listing among its processes, with the messages that keep them in the case's order.

One process acts at a time. It hands over when the next statement is another's, and sends each value that
others need as soon as it has it. All but those that the case ends keep what they hold to the last step.
"""

from collections import defaultdict
from itertools import takewhile

from hip_regress._export.layout import tidied
from hip_regress._export.listing import (
    Anyone,
    Block,
    Listing,
    Process,
    Statement,
    code_of,
    numbers_in,
    statements_in,
    walk,
)
from hip_regress._export.naming import named
from hip_regress._export.text import words_in


def split(listing: Listing) -> dict[Process, list[str]]:
    """The body of each process's function."""
    starts = _start_first_actor_last(listing)
    _send_values(listing)
    if "expect_no_files" in words_in(code_of(statements_in(listing.root))):
        for statement in statements_in(listing.root):
            if statement.drops_files:
                statement.lines.append("note_runtime_files();")
    statements = statements_in(listing.root)
    ended = [statement.process for statement in statements if statement.ends]
    waiting = (process for process in listing.processes if process not in (*ended, statements[-1].process))
    listing.root.body += [Statement(process, []) for process in waiting]
    _Turns(starts).order(listing.root)
    if starts < 2 and len(listing.processes) > 1:
        listing.root.body.insert(0, Statement(_owner(listing.root), ["// turn 1"]))
    return {process: tidied(named(listing, _project(listing.root, process))) for process in listing.processes}


def _owner(node: Statement | Block) -> Process:
    """Who takes a statement, or the first in a block."""
    return node.process if isinstance(node.process, Process) else _owner(node.body[0])  # type: ignore[union-attr]


def assign_free_statements(listing: Listing, measures_vram: bool) -> None:
    """Gives a process to each statement that any could run."""
    statements = statements_in(listing.root)
    living: list[Process] = []
    for at, statement in enumerate(statements):
        if isinstance(statement.process, Anyone):
            later = (other.process for other in statements[at:] if isinstance(other.process, Process))
            following, previous = next(later, None), statements[at - 1].process if at else None
            near = (following, previous) if statement.process is Anyone.NEXT else (previous, following)
            able = (process for process in (*near, *living) if process in living)
            statement.process = next(able, following) or listing.observer(starts_hip=measures_vram)
        assert isinstance(statement.process, Process)
        if statement.starts:
            living.append(statement.process)
        if statement.ends:
            living.remove(statement.process)


def _start_first_actor_last(listing: Listing) -> int:
    """That saves a turn. Returns how many processes start before any acts."""
    body = listing.root.body
    starts = list(takewhile(lambda node: isinstance(node, Statement) and node.starts, body))
    if len(starts) < len(body):
        body[: len(starts)] = sorted(starts, key=lambda start: start.process is _owner(body[len(starts)]))
    return len(starts)


def _send_values(listing: Listing) -> None:
    users: dict[int, set[Process]] = defaultdict(set)
    for node in walk(listing.root):
        if isinstance(node, Statement):
            lines, processes = node.lines, {_owner(node)}
        else:
            lines = [node.opening]
            processes = {
                process
                for statement in statements_in(node)
                for process in (_owner(statement), *statement.answers)
            }
        for number in numbers_in(lines):
            users[number] |= processes
    for block in (listing.root, *(node for node in walk(listing.root) if isinstance(node, Block))):
        block.body = [sending for node in block.body for sending in (node, *_sendings(listing, node, users))]


def _sendings(listing: Listing, node: Statement | Block, users: dict[int, set[Process]]) -> list[Statement]:
    if isinstance(node, Block):
        return []
    maker = next(iter(node.answers), _owner(node))  # a descriptor's new number arises where it arrives
    needs = [
        (value, user)
        for value in node.defines
        for user in listing.processes
        if user is not maker and user in users[numbers_in([value.code])[0]]
    ]
    if node.is_constant:
        node.answers = {user: node.lines for _, user in needs}
        return []
    return [
        Statement(
            maker,
            [f"send_to({user.constant}, {value.code});"],
            answers={user: [f"const auto {value.code} = receive<{value.c_type}>();"]},
        )
        for value, user in needs
    ]


class _Turns:
    def __init__(self, starts: int) -> None:
        self._holder: Process | None = None
        self._has_ended = False
        self._turn = min(1, 2 - starts)  # Turns are counted from the first in which a process acts.

    def order(self, block: Block) -> None:
        body: list[Statement | Block] = []
        for node in block.body:
            only_exits = isinstance(node, Statement) and not (node.lines or node.starts)
            body += [*self._pass_to(_owner(node), body, ", only to exit" * only_exits), node]
            if isinstance(node, Statement):
                self._has_ended = bool(node.ends)
            else:
                self.order(node)
                node.body += self._pass_to(_owner(node), node.body)  # each round begins as the first did
        block.body = body

    def _pass_to(self, process: Process, earlier: list[Statement | Block], why: str = "") -> list[Statement]:
        holder, has_ended = self._holder, self._has_ended
        self._holder, self._has_ended = process, False
        if holder is None or holder is process:
            return []
        self._turn += 1
        turn = f"  // turn {self._turn}{why}" if self._turn > 0 else ""
        if has_ended:
            return [Statement(process, ["", f"wait_for_exit({holder.constant});{turn}"])]
        last = earlier[-1] if earlier else None
        if (
            isinstance(last, Statement)
            and last.process is holder
            and process in last.answers
            and not last.is_constant
        ):
            last.answers[process] = ["", last.answers[process][0] + turn]  # Its message hands over.
            return []
        waiting = {process: ["", f"wait_for_turn();{turn}"]}
        return [Statement(holder, [f"hand_over_to({process.constant});"], answers=waiting)]


def _project(block: Block, process: Process) -> list[str]:
    lines: list[str] = []
    for node in block.body:
        if isinstance(node, Statement):
            lines += node.lines if node.process is process else node.answers.get(process, [])
        elif (inner := _project(node, process)) or node.process is process:
            lines += [node.opening, *inner, node.closing]
    tidy = [
        line for at, line in enumerate(lines) if line or (any(lines[:at]) and any(lines[at + 1 : at + 2]))
    ]
    return [line and f"  {line}" for line in tidy]
