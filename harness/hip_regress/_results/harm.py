"""How bad a failure is. Whatever lists failures takes its order from here."""

from collections.abc import Iterable

from hip_regress._calls.symptoms import Symptom, Wrong

WRONG_DATA = "wrong data"
# "wrong" is any other wrong answer, such as a call that should have been refused.
_WORST_FIRST = (WRONG_DATA, "crash", "hang", "error", "wrong", "leak")
# A measured record keeps only the name of a comparison, and these are what our cases call those of bytes.
_NAMES_OF_DATA = ("bytes", "words lost", "the program's own buffer")


def kind_of(symptom: Symptom) -> str:
    """Its kind, except that memory with the wrong contents is a kind of its own."""
    if isinstance(symptom, Wrong) and (
        (symptom.what or "").startswith(_NAMES_OF_DATA) or " at offset " in (symptom.got or "")
    ):
        return WRONG_DATA
    return symptom.kind


def harm_rank(symptoms: Iterable[Symptom]) -> int:
    """The worst has the lowest, and no symptom at all the highest."""
    return min((_WORST_FIRST.index(kind_of(symptom)) for symptom in symptoms), default=len(_WORST_FIRST))


def has_wrong_data(symptoms: Iterable[Symptom]) -> bool:
    return WRONG_DATA in map(kind_of, symptoms)
