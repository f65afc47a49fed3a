"""From a baseline's bytes to its tables: what the first release opened means the same, within limits."""

import codecs
import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import UsageError
from hip_regress._results import toml
from hip_regress._results.baseline_file import parse, read_text
from hip_regress._results.toml import DEEPEST, LONGEST_WORD, MOST_TABLES, tomllib

SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)
CATALOGUE = Catalogue()


def as_released(data):
    is_utf16 = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    text = re.sub(r"\r+\n?", "\n", text)
    for attempt in (text, text.replace("\xa0", " ")):
        try:
            return tomllib.loads(attempt)
        except ValueError:
            continue
    return None


# What misleads a guesser or a scanner: lone accents, UTF-8 misread once already, and quotes and escapes.
PIECES = [*"é€ÿþ\xa0\ufeff中я🙂 #'.[{", "Ã©", "ÿþ", "+AGE-", '\\"', "\\\\", '<meta charset="koi8-r">']
ODD_TEXT = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=35), max_size=6)
QUOTES = ['"', "'", '"""', "'''"]
ENCODINGS = [(b"", "utf-8"), (b"", "cp1252"), (codecs.BOM_UTF8, "utf-8")]
ENCODINGS += [(codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")]


@st.composite
def saved_files(draw):
    def string(quotes):
        quote = draw(st.sampled_from(quotes))
        return quote + "".join(draw(ODD_TEXT)) + quote

    space = draw(st.sampled_from(["", " ", "\xa0"]))
    lines = [f"[A-001.variant.{string(QUOTES[:2])}]", f"reason ={space}{string(QUOTES)}"]
    lines = draw(st.lists(st.sampled_from([*lines, f"#{''.join(draw(ODD_TEXT))}"]), unique=True))
    bom, encoding = draw(st.sampled_from(ENCODINGS))
    return bom + draw(st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"])).join(lines).encode(encoding, "ignore")


@SEEDED
@given(saved_files())
@example(b"")
@example(codecs.BOM_UTF8)
@example('a="é"'.encode())
@example('a="é"'.encode("cp1252"))
@example('a="x\xa0y"'.encode())
@example('a\xa0=\xa0"x\xa0y"'.encode())
@example('a="""x\\\xa0\ny"""'.encode())
def test_what_the_release_opened_means_the_same(data):
    assume(data not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # refused then and now, in other words
    if (before := as_released(data)) is None:
        with pytest.raises(toml.InvalidError):
            toml.loads(toml.decode(data))
    else:
        assert toml.loads(toml.decode(data)) == before


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251", "mac_roman"])
def test_a_reason_in_another_encoding_does_not_cost_the_entry(encoding):
    data = '[A-001]\nexpect = "pass"\nreason = "、ЃÅ亐"\n'.encode(encoding, "ignore")
    assert b"\x81" in data  # which cp1252 lacks
    assert toml.loads(toml.decode(data))["A-001"]["expect"] == "pass"


@SEEDED
@given(st.text(st.sampled_from("\"'\\#\n.[{a "), max_size=12), st.sampled_from([*QUOTES, "#"]))
def test_no_string_hides_a_deep_key_and_none_counts_as_one(text, quote):
    deep = ".".join("a" * (DEEPEST + 1))
    before, after = ("x = 1 #", text) if quote == "#" else (f"x = {quote}", text + quote)
    if as_released(f"{before}a{after}".encode()):
        assert toml.loads(f"{before}{deep}{after}")
        with pytest.raises(toml.InvalidError, match="dotted key"):
            toml.loads(f"{before}a{after}\n{deep} = 1")


SHAPES = {
    "key": (DEEPEST, lambda size: ".".join("a" * size) + " = 1"),
    "quoted key": (DEEPEST, lambda size: "\xa0. ".join(['"a"'] * size) + " = 1"),
    "table": (DEEPEST, lambda size: f"[{'.'.join('a' * size)}]"),
    "array": (DEEPEST, lambda size: "a = " + "[" * size + "]" * size),
    "inline table": (DEEPEST, lambda size: "a = " + "{a=" * size + "1" + "}" * size),
    "number": (LONGEST_WORD, lambda size: "format = " + "9" * size),
    "hexadecimal": (LONGEST_WORD, lambda size: "format = 0x" + "f" * (size - 2)),
    "many": (MOST_TABLES, lambda size: "a = [" + "{}," * (size - 1) + "]"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_limit_is_exact_and_is_met_before_parsing(shape, monkeypatch):
    limit, text = SHAPES[shape]
    assert toml.loads(text(limit))
    monkeypatch.setattr(tomllib, "loads", None)
    for size in (limit + 1, limit + 30_000):
        with pytest.raises(UsageError, match=rf"^site\.toml: .* the limit of {limit:,} "):
            parse("site.toml", text(size), CATALOGUE)


def test_an_empty_file_draws_no_warning(caplog):
    assert toml.decode(b"") == toml.decode(codecs.BOM_UTF8) == "" and not caplog.records


def test_an_endless_file_is_refused_at_the_limit(tmp_path):
    (tmp_path / "site.toml").symlink_to("/dev/zero")
    with pytest.raises(UsageError, match=r"too large for a baseline \(over 1.0 MiB"):
        read_text(tmp_path / "site.toml")
