"""Which stacks a harmful case needs leave to run on."""

import pytest

from hip_regress import reproducer
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.entry import entry_of
from hip_regress._errors import UsageError
from hip_regress._release import Release

STACKS = [
    StackTraits("amd", Release(6, 4, 2), "legacy", "amdgpu-dkms"),
    StackTraits("amd", Release(6, 4, 3), "legacy", "amdgpu-dkms"),
    StackTraits("cuda", None, None, "nvidia"),
]


@pytest.mark.parametrize(
    ("keywords", "harmed"),
    [
        ({}, [False, False, False]),
        ({"harmful": "it pins memory"}, [True, True, True]),
        ({"harmful": "it pins memory", "harmful_before": "6.4.3"}, [True, False, False]),
    ],
)
def test_harm_can_end_with_a_release(keywords, harmed):
    entry = entry_of(reproducer("SITE-001", **keywords)(lambda: None))
    assert [entry.may_harm(stack) for stack in STACKS] == harmed


def test_release_without_a_harm_is_refused():
    with pytest.raises(UsageError, match="harmful_before narrows `harmful`"):
        reproducer("SITE-001", harmful_before="6.4.3")
