import re
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("valid_uses.py").read_text()


@pytest.mark.quick
def test_described_calls_have_their_effects_on_a_real_runtime(hip_regress, write_cases):
    finished = hip_regress("run", "CALL", "--cases", write_cases(CASES), "--runtime", "7.2.4")
    assert finished.outcomes == dict.fromkeys(re.findall(r"CALL-\d+", CASES), "passed"), finished.stdout
