import pytest

from hip_regress import Wrong


@pytest.mark.parametrize(
    ("symptom", "words"),
    [
        (Wrong(), "wrong value"),
        (Wrong("bytes"), "wrong bytes"),
        (Wrong("the range's base"), "wrong range's base"),
        (Wrong("the range's size", expected="2", got="1"), "the range's size: got 1, expected 2"),
    ],
)
def test_a_wrong_result_reads_as_a_phrase(symptom, words):
    assert str(symptom) == words
