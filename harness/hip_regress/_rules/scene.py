"""What a rule is shown: a call, and the state before it."""

from hip_regress._calls.call import Call
from hip_regress._calls.functions import function_named
from hip_regress._calls.trigger import Fact
from hip_regress._state.moment import Moment, Visibility
from hip_regress._state.state import State


class Scene:
    def __init__(self, state: State, view: Visibility, call: Call) -> None:
        self.state, self.view, self.call = state, view, call
        self.function = function_named(call.function)

    def showing(self, fact: Fact) -> Moment | None:
        moments = Moment.all_of(self.state, self.view, self.call)
        return next((moment for moment in moments if moment.shows(fact)), None)
