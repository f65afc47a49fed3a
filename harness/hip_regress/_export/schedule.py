"""Splits a listing among its processes, with the messages that keep them in the case's order.

One process acts at a time. It hands over when the next statement is another's, and sends each value that
others need as soon as it has it.
"""

from collections import defaultdict

from hip_regress._export.listing import (
    Anyone,
    Block,
    Listing,
    Process,
    Statement,
    numbers_in,
    statements_in,
    walk,
)
from hip_regress._export.text import RESERVED, identifier, words_in
from hip_regress._export.values import PLACEHOLDER


def split(listing: Listing) -> dict[Process, list[str]]:
    """The body of each process's function."""
    _assign_free_statements(listing)
    _send_values(listing)
    if any("expect_no_files();" in statement.lines for statement in statements_in(listing.root)):
        for statement in statements_in(listing.root):
            if statement.drops_files:
                statement.lines.append("note_runtime_files();")
    _Turns().order(listing.root)
    return {process: _named(listing, _project(listing.root, process)) for process in listing.processes}


def _owner(node: Statement | Block) -> Process:
    """Who takes a statement, or the first in a block."""
    return node.process if isinstance(node.process, Process) else _owner(node.body[0])  # type: ignore[union-attr]


def _assign_free_statements(listing: Listing) -> None:
    statements = statements_in(listing.root)
    ended: list[Process] = []
    previous: Process | None = None
    for at, statement in enumerate(statements):
        if isinstance(statement.process, Anyone):
            following = next(
                (
                    statement.process
                    for statement in statements[at:]
                    if isinstance(statement.process, Process)
                ),
                None,
            )
            near = (following, previous) if statement.process is Anyone.NEXT else (previous, following)
            living = (process for process in (*near, *listing.processes) if process and process not in ended)
            statement.process = next(living, None) or listing.new_process("observer", starts_at_once=False)
        previous = statement.process
        if statement.ends:
            ended.append(previous)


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
    return [
        Statement(
            maker,
            [f"send_value({user.constant}, {value.code});"],
            answers={user: [f"const auto {value.code} = receive_value<{value.c_type}>();"]},
        )
        for value in node.defines
        for user in listing.processes
        if user is not maker and user in users[numbers_in([value.code])[0]]
    ]


class _Turns:
    def __init__(self) -> None:
        self._holder: Process | None = None
        self._has_ended = False
        self._count = 0

    def order(self, block: Block) -> None:
        body: list[Statement | Block] = []
        for node in block.body:
            body += [*self._pass_to(_owner(node)), node]
            if isinstance(node, Statement):
                self._has_ended = node.ends
            else:
                self.order(node)
                node.body += self._pass_to(_owner(node))  # each round begins as the first did
        block.body = body

    def _pass_to(self, process: Process) -> list[Statement]:
        holder, has_ended = self._holder, self._has_ended
        self._holder, self._has_ended = process, False
        if holder is None or holder is process:
            return []
        self._count += 1
        turn = f"  // turn {self._count + 1}"
        if has_ended:
            return [Statement(process, ["", f"wait_for_exit({holder.constant});{turn}"])]
        waiting = {process: ["", f"wait_for({holder.constant});{turn}"]}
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


def _named(listing: Listing, lines: list[str]) -> list[str]:
    # A variable may share the name of a struct's member, which the 0 hides.
    taken = RESERVED | words_in(PLACEHOLDER.sub("0", "\n".join(lines)).replace(".", ".0"))
    numbers = list(dict.fromkeys(numbers_in(lines)))
    names = {}
    # The case's own names have first pick.
    for number in sorted(numbers, key=lambda number: not listing.variables[number].own_name):
        variable = listing.variables[number]
        names[number] = identifier(variable.own_name or variable.hint, taken)
        taken.add(names[number])
    mentions = numbers_in(lines)

    def finished(line: str) -> str:
        declared = numbers_in([line])[:1]
        if declared and mentions.count(declared[0]) == 1:
            indent = line[: -len(line.lstrip())]
            line = f"{indent}[[maybe_unused]] {line.lstrip()}"
        return PLACEHOLDER.sub(lambda match: names[int(match[1])], line)

    return list(map(finished, lines))
