"""Users' and workers' text, made safe to show. Every report passes it through here."""

import re

_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029"  # without tab and newline
_DIRECTIONS = r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # Unicode's Bidi_Control
_NOT_CHARACTERS = r"\ud800-\udfff\ufffe\uffff"  # neither UTF-8 nor XML can hold these
_UNSAFE = re.compile(f"[{_CONTROLS}{_DIRECTIONS}{_NOT_CHARACTERS}]")


def printable(text: str) -> str:
    """Whatever could steer a terminal, or make text read in another order, is written as Python's escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_command(command: str) -> str:
    """For words quoted by shlex. The shell makes each unsafe character anew, so the command still works."""

    def made(match: re.Match[str]) -> str:
        is_raw_byte = "\udc80" <= match[0] <= "\udcff"
        data = match[0].encode(errors="surrogateescape" if is_raw_byte else "surrogatepass")
        octal = "".join(f"\\{byte:03o}" for byte in data)
        return f"""'"$(printf '{octal}')"'"""

    return _UNSAFE.sub(made, command)


def one_line(text: str) -> str:
    return printable(" ".join(filter(None, map(str.strip, text.splitlines()))))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
