"""From a baseline's bytes to its tables: what earlier releases opened means the same."""

import codecs
import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._errors import UsageError
from hip_regress._results.baseline_file import parse, read_text
from hip_regress._saved_text import as_text
from hip_regress._saved_toml import tables_in

SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)
tomllib = pytest.importorskip("tomllib")  # which earlier releases read with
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
    ends = ["\n", "\r\n", "\r\r\n"] + ["\r"] * (
        encoding != "cp1252"
    )  # an old Mac's accents are not Windows's
    return bom + draw(st.sampled_from(ends)).join(lines).encode(encoding, "ignore")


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
        with pytest.raises(UsageError):
            tables_in("", as_text(data))
    else:
        assert tables_in("", as_text(data)) == before


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251", "mac_roman"])
def test_a_reason_in_another_encoding_does_not_cost_the_entry(encoding):
    data = '[A-001]\nexpect = "pass"\nreason = "、ЃÅ亐"\n'.encode(encoding, "ignore")
    assert b"\x81" in data  # which cp1252 lacks
    assert tables_in("", as_text(data))["A-001"]["expect"] == "pass"


@pytest.mark.parametrize(
    "text", [".".join("a" * 900) + " = 1", "a = " + "{a=" * 30_000, "format = " + "9" * 30_000], ids=len
)
def test_what_would_cost_a_parser_much_is_refused(text):
    with pytest.raises(UsageError, match=r"^site\.toml: not valid TOML"):
        parse("site.toml", text, CATALOGUE)


def test_an_endless_file_is_refused_at_the_limit(tmp_path):
    (tmp_path / "site.toml").symlink_to("/dev/zero")
    with pytest.raises(UsageError, match=r"too large for a baseline \(over 1.0 MiB"):
        read_text(tmp_path / "site.toml")
