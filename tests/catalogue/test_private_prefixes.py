"""Our prefixes are refused, but private cases once could have the later ones, and what they stored opens."""

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import OWN_GROUPS
from hip_regress._errors import UsageError
from hip_regress._results import baseline_file
from hip_regress._results.migrations import case_that_gave


@pytest.mark.parametrize("id", ["HOST-001", *(f"{group}-900" for group in OWN_GROUPS)])
def test_a_private_case_with_our_prefix_is_refused(write_cases, id):
    with pytest.raises(UsageError, match=f"the prefix of {id} is ours; use your own"):
        list(Catalogue([write_cases(f'@reproducer("{id}")\ndef test_theirs(worker): ...')]))


def test_our_story_is_not_told_of_their_stored_result():
    ours = Catalogue().get("HOST-001")
    assert case_that_gave(Catalogue(), "HOST-001", ours.title)
    assert not case_that_gave(Catalogue(), "HOST-001", "Theirs")


def test_their_baseline_opens():
    assert baseline_file.parse("site.toml", '[HOST-900]\nexpect = "pass"', Catalogue()).rules
    with pytest.raises(UsageError, match="there is no POOL-900"):
        baseline_file.parse("site.toml", '[POOL-900]\nexpect = "pass"', Catalogue())
