"""docs/reference/rules.md: the rules and set-ups from their definitions, and what the state leaves out."""

from hip_regress._diagnose import setup_causes
from hip_regress._reports.markdown import table
from hip_regress._rules.book import RULES
from hip_regress._rules.breaches import MOST_KEPT
from hip_regress._rules.piles import IDLE, ORPHANED, SPENT
from hip_regress._rules.rule import Rule
from hip_regress._state.process import MOST_REMEMBERED
from hip_regress._state.work import FLAG_BYTES, MOST_CAPTURED
from tools.typed_api import NOTICE

_INTRODUCTION = f"""\
# Rules

<!-- {NOTICE} -->

hip-regress holds each HIP call of your program against these rules of HIP's and CUDA's manuals. A call that
breaks one is the program's fault, whether or not the runtime noticed. A rule's name never changes.

A rule that is marked *reason* is reported only as the reason for a failure, because a program may make such
a call to find out, and carry on. So is any rule that a mere question breaks, such as
`hipPointerGetAttributes` on freed memory, and any breach that the calls suggest and do not prove.

Breaches are counted by rule, test and line, for the first {MOST_KEPT} call stacks that have one. Each is
reported with the earlier call that makes it wrong, such as the free before a use."""

_ORDER = f"""\
## What counts as order

Work comes before a free, an unmap or another stream's work if any chain of these leads from one to the other.
A wait on one thread counts for all threads, and IPC events carry order between processes.

- Stream order comes from the same stream, from `hipStreamWaitEvent`, and from the null stream, which is
  ordered with the blocking streams of its device. The launches of one executable graph come in order.
- The host waits for a stream, an event or a device, or in `hipMemcpy`. A query or `hipEventElapsedTime` that
  succeeds is a wait too.
- `hipMemset`, `hipStreamDestroy` and a copy whose host memory is not pinned may wait for their stream.
- `hipFree`, `hipHostFree`, `hipHostUnregister`, `hipIpcCloseMemHandle` and `hipMemcpyPeer` may wait for all.
- A host function and `hipStreamWriteValue32` tell how far their stream has come. So does a kernel that is
  given pinned, managed or fine-grained memory, and a write of up to {FLAG_BYTES} bytes to such memory.
- A read of up to {FLAG_BYTES} bytes of what another stream uses may be a poll, and counts as a wait.

A stream that stands behind a host function or `hipStreamWaitValue32` may be waiting for anything, so its work
counts as ordered."""

_PILES = f"""\
## What counts as a pile

What a process holds at its end is no mistake. It is a pile only if one line, or one whole call stack, made
all of it, and nothing that was made there was ever given back. Then {ORPHANED} allocation handles are a
pile if each was mapped once, and its mapping and its addresses are gone.

Anything else must also look unlike weights, a cache or a pool. None of the objects may have been exported, or
used again after a further quarter of them had been made. Then these are piles:

| At least | Objects |
| --- | --- |
| {SPENT} | Descriptors or reservations whose memory the process has given back |
| {SPENT} | Imports, or buffers that a kernel was given or a copy has read |
| {IDLE} | Any others, except buffers that were only filled by a copy |

The last two must have been made until the end of their test, or of their process if it has no tests. The
finding names the line that made them."""

_LIMITS = f"""\
## What the rules do not see

Where the calls do not show what happened, no rule is reported.

- A stale pointer is not noticed once HIP has given the same address to a new buffer, as a pool often does at
  once. [`check`](diagnosis.md#tests-and-lines) runs the command again for that.
  Of what a process has given back, the last {MOST_REMEMBERED} of each kind are remembered.
- A kernel's pointers are those among its arguments, and not those inside a struct or in memory. Nothing shows
  how far the kernel reads from one, or whether it does. The end of a buffer whose start it is given too
  is no use of what lies next.
- A graph's memory accesses are the first {MOST_CAPTURED} that were captured. They are not followed in a
  process that builds or updates its graphs node by node.
- Only the start of a range is followed if it has three dimensions, or rows that lie a page or more apart.
- A peer that has an export open counts only if it calls HIP again after the owner's free, since it may have
  ended just before.
- Nothing shows whether a host function has returned, so `wait-for-held-work` is only presumed."""

_SETUPS = """\
## Set-ups that break sharing

Most failed exports and opens come from the way in which the processes were started. For a program that it
runs, `diagnose` names the one cause that the facts show. For a log, it lists all that can give that error.
Each cause and each cure was seen on the virtual GPU, and none on hardware."""


def rules_page() -> str:
    rows = [[f"[`{rule.name}`](#{rule.name})", _kind(rule), rule.sentence] for rule in RULES]
    sections = (f"### {rule.name}\n\n{rule.cure} See [{rule.page.title}]({rule.page.url})." for rule in RULES)
    overview = table(["Name", "Kind", "Rule"], rows)
    causes = (cause for cause in vars(setup_causes).values() if isinstance(cause, setup_causes.SetupCause))
    setups = table(["Name", "What is wrong", "Cure"], ([f"`{c.name}`", c.words, c.cure] for c in causes))
    parts = [_INTRODUCTION, overview, _ORDER, _PILES, _LIMITS, "## Cures", *sections, _SETUPS, setups]
    return "\n\n".join(parts) + "\n"


def _kind(rule: Rule) -> str:
    return "reason" if rule.only_explains else "misuse"
