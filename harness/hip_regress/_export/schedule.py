"""Splits a script among its processes, with the messages that keep them in the case's order.

One process acts at a time. It hands over when the next step is another's, and sends each value that others
need as soon as it has it.
"""

from collections import defaultdict

from hip_regress._export.script import Anyone, Block, Process, Script, Step, numbers_in, walk
from hip_regress._export.text import RESERVED, identifier, words_in
from hip_regress._export.values import PLACEHOLDER


def split(script: Script) -> dict[Process, list[str]]:
    """The body of each process's function."""
    _assign_free_steps(script)
    _send_values(script)
    if any("expect_no_files();" in step.lines for step in _steps(script.root)):
        for step in _steps(script.root):
            step.lines += ["note_runtime_files();"] * step.drops_files
    _Turns().order(script.root)
    return {process: _named(script, _project(script.root, process)) for process in script.processes}


def _steps(block: Block) -> list[Step]:
    return [node for node in walk(block) if isinstance(node, Step)]


def _owner(node: Step | Block) -> Process:
    """Who takes a step, or the first in a block."""
    return node.process if isinstance(node.process, Process) else _owner(node.body[0])  # type: ignore[union-attr]


def _assign_free_steps(script: Script) -> None:
    steps = _steps(script.root)
    ended: list[Process] = []
    previous: Process | None = None
    for at, step in enumerate(steps):
        if isinstance(step.process, Anyone):
            following = next((each.process for each in steps[at:] if isinstance(each.process, Process)), None)
            near = (following, previous) if step.process is Anyone.NEXT else (previous, following)
            living = (each for each in (*near, *script.processes) if each and each not in ended)
            step.process = next(living, None) or script.new_process("observer", starts_at_once=False)
        previous = step.process
        ended += [previous] * step.ends


def _send_values(script: Script) -> None:
    users: dict[int, set[Process]] = defaultdict(set)
    for node in walk(script.root):
        if isinstance(node, Step):
            lines, processes = node.lines, {_owner(node)}
        else:
            lines = [node.opening]
            processes = {each for step in _steps(node) for each in (_owner(step), *step.answers)}
        for number in numbers_in(lines):
            users[number] |= processes
    for block in (script.root, *(node for node in walk(script.root) if isinstance(node, Block))):
        block.body = [each for node in block.body for each in (node, *_sendings(script, node, users))]


def _sendings(script: Script, node: Step | Block, users: dict[int, set[Process]]) -> list[Step]:
    if isinstance(node, Block):
        return []
    maker = next(iter(node.answers), _owner(node))  # a descriptor's new number arises where it arrives
    return [
        Step(
            maker,
            [f"send_value({user.constant}, {value.code});"],
            answers={user: [f"const auto {value.code} = receive_value<{value.c_type}>();"]},
        )
        for value in node.defines
        for user in script.processes
        if user is not maker and user in users[numbers_in([value.code])[0]]
    ]


class _Turns:
    def __init__(self) -> None:
        self._holder: Process | None = None
        self._has_ended = False
        self._count = 0

    def order(self, block: Block) -> None:
        body: list[Step | Block] = []
        for node in block.body:
            body += [*self._pass_to(_owner(node)), node]
            if isinstance(node, Step):
                self._has_ended = node.ends
            else:
                self.order(node)
                node.body += self._pass_to(_owner(node))  # each round begins as the first did
        block.body = body

    def _pass_to(self, process: Process) -> list[Step]:
        holder, has_ended = self._holder, self._has_ended
        self._holder, self._has_ended = process, False
        if holder is None or holder is process:
            return []
        self._count += 1
        turn = f"  // turn {self._count + 1}"
        if has_ended:
            return [Step(process, ["", f"wait_for_exit({holder.constant});{turn}"])]
        waiting = {process: ["", f"wait_for({holder.constant});{turn}"]}
        return [Step(holder, [f"hand_over_to({process.constant});"], answers=waiting)]


def _project(block: Block, process: Process) -> list[str]:
    lines: list[str] = []
    for node in block.body:
        if isinstance(node, Step):
            lines += node.lines if node.process is process else node.answers.get(process, [])
        elif inner := _project(node, process):
            lines += [node.opening, *inner, node.closing]
    tidy = [
        line for at, line in enumerate(lines) if line or (any(lines[:at]) and any(lines[at + 1 : at + 2]))
    ]
    return [line and f"  {line}" for line in tidy]


def _named(script: Script, lines: list[str]) -> list[str]:
    # A variable may share the name of a struct's member, which the 0 hides.
    taken = RESERVED | words_in(PLACEHOLDER.sub("0", "\n".join(lines)).replace(".", ".0"))
    numbers = list(dict.fromkeys(numbers_in(lines)))
    names = {}
    # The case's own names have first pick.
    for number in sorted(numbers, key=lambda number: not script.variables[number].own_name):
        variable = script.variables[number]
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
