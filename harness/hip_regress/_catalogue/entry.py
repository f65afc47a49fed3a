"""A reproducer's entry in the catalogue, and the decorator that makes it."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import (
    DRIVERS,
    IPC_MODES,
    Bug,
    as_tuple,
    checked_symptoms,
    link_successors,
    one_of,
)
from hip_regress._catalogue.variants import Case, Variant, variants_of
from hip_regress._errors import UsageError

ID_PATTERN = r"[A-Z][A-Z0-9]*-[0-9]{3,}"
_ATTRIBUTE = "_hip_regress_entry"


@dataclass(frozen=True)
class Entry:
    id: str
    function: Callable[..., Any]
    path: Path
    title: str
    story: str
    reports: tuple[str, ...]
    known: tuple[Bug, ...]
    blocked_by: Mapping[str, Symptom]
    workaround: str | None
    gpus: int
    driver: str | None
    ipc_mode: str | None
    vram: int | None
    harmful: str | None
    no_cuda_reference: str | None

    @property
    def group(self) -> str:
        return self.id.partition("-")[0]

    @property
    def variants(self) -> tuple[Variant, ...]:
        return variants_of(self.function)


def reproducer(
    id: str,
    *,
    reports: Iterable[str] = (),
    known: Iterable[Bug] = (),
    blocked_by: Mapping[str, Symptom] | None = None,
    workaround: str | None = None,
    gpus: int = 1,
    driver: str | None = None,
    ipc_mode: str | None = None,
    vram: int | None = None,
    harmful: str | None = None,
    no_cuda_reference: str | None = None,
) -> Callable[[Case], Case]:
    """Makes a test function a reproducer. Its docstring, or else its module's, is the title and the story.

    `blocked_by` maps another ID to the symptom by which that ID's bug stops this case. `gpus`, `driver`,
    `ipc_mode` and `vram` are what the case needs. `harmful` says why real GPUs run it only on request.
    """
    if not isinstance(id, str) or not re.fullmatch(ID_PATTERN, id):
        raise UsageError(f"{id!r} is not an ID; write a prefix in capitals and three digits, as in ACME-001")
    bugs = (known,) if isinstance(known, Bug) else tuple(known)
    if not all(isinstance(bug, Bug) for bug in bugs):
        raise UsageError(f'{id}: `known` takes bugs, as in known=[Bug(Leak("vram"))]')
    link_successors(bugs)
    for symptom in (blocked_by or {}).values():
        checked_symptoms((symptom,))

    def decorate(case: Case) -> Case:
        plain = inspect.unwrap(case)
        text = inspect.cleandoc(plain.__doc__ or plain.__globals__.get("__doc__") or plain.__name__)
        title, _, story = text.partition("\n\n")
        entry = Entry(
            id=id,
            function=case,
            path=Path(plain.__code__.co_filename).resolve(),
            title=" ".join(title.split()).removesuffix("."),
            story=story.strip(),
            reports=as_tuple(reports),
            known=bugs,
            blocked_by=dict(blocked_by or {}),
            workaround=workaround,
            gpus=gpus,
            driver=one_of("driver", driver, DRIVERS),
            ipc_mode=one_of("ipc_mode", ipc_mode, IPC_MODES),
            vram=vram,
            harmful=harmful,
            no_cuda_reference=no_cuda_reference,
        )
        setattr(case, _ATTRIBUTE, entry)
        return case

    return decorate


def entry_of(function: object) -> Entry | None:
    entry = getattr(function, _ATTRIBUTE, None)
    return entry if isinstance(entry, Entry) else None
