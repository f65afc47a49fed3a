"""Says when a repeated option replaces an earlier one, which argparse would drop quietly."""

import argparse
import sys
from typing import Any

from hip_regress._reports.screen import say


def notice_repeats(parser: argparse.ArgumentParser) -> None:
    """Call it before adding the options."""
    for action in (None, "store"):
        parser.register("action", action, _Repeatable)


class _Repeatable(argparse.Action):
    """Lists combine. Of single values the last holds, since scripts put users' options after their own."""

    _was_given = False

    def __call__(
        self, parser: argparse.ArgumentParser, parsed: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        if flag and self._was_given:
            earlier = getattr(parsed, self.dest)
            if isinstance(value, list):
                value = earlier + value
            elif value != earlier:
                say(
                    f"hip-regress: {flag} takes one value, so {value} replaces {earlier}; "
                    "to use both, run the command once for each",
                    sys.stderr,
                )
        self._was_given = True
        setattr(parsed, self.dest, value)
