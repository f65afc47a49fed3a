"""What is kept of breaches, and which of them explains a failure."""

from hip_regress._calls.call import Call
from hip_regress._rules.breaches import breaches_of
from hip_regress._state.moment import Visibility


def test_breaches_of_one_rule_and_line_are_counted():
    stray = Call("hipFree", arguments={"pointer": 1 << 40}, code=1)
    (breach,) = breaches_of([stray] * 3, Visibility(True, True))
    assert (breach.rule.name, breach.count) == ("unknown-object", 3)
