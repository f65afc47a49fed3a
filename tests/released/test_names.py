"""Every public name of a release is still there, and takes what it took."""

import functools
import inspect
import re
import subprocess
import sys

import pytest

import hip_regress as package
from hip_regress._calls.description import OPERATIONS
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.main import main
from hip_regress._results.migrations import variant_name

pytestmark = pytest.mark.quick


def parameters_of(text):
    return list(inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters.values())


def breaks(old, new):
    """The released parameters that moved or changed, and the new ones that a caller would have to give."""
    places = {parameter.name: (place, parameter) for place, parameter in enumerate(new)}
    for place, parameter in enumerate(old):
        new_place, now = places.pop(parameter.name, (None, None))
        moved = parameter.kind is not parameter.KEYWORD_ONLY and new_place != place
        if (
            now is None
            or moved
            or now.kind != parameter.kind
            or parameter.default not in (parameter.empty, now.default)
        ):
            yield parameter.name
    optional = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    yield from (
        name for name, (_, now) in places.items() if now.default is now.empty and now.kind not in optional
    )


def test_the_comparison_sees_each_kind_of_break():
    old = parameters_of("(a, b=1, *, c=2)")
    assert not list(breaks(old, parameters_of("(a, b=1, d=0, *, e=0, c=2)")))
    for text, name in {
        "(b, a, *, c=2)": "a",
        "(a, b=2, *, c=2)": "b",
        "(a, b=1)": "c",
        "(a, b=1, *, c=2, d)": "d",
    }.items():
        assert name in breaks(old, parameters_of(text))


def test_constants_and_the_star_import(promised):
    names = {}
    exec("from hip_regress import *", names)
    assert {name: names[name] for name in promised["constants"]} == promised["constants"]
    assert promised["functions"].keys() <= names.keys()


def test_functions_and_methods(promised):
    for name, text in (promised["functions"] | promised["methods"]).items():
        function = functools.reduce(getattr, name.split("."), package)
        now = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.name != "self"
        ]
        assert not list(breaks(parameters_of(text), now)), name


def test_calls(promised):
    for name, text in promised["calls"].items():
        operation = next(operation for operation in OPERATIONS if operation.name == name)
        inputs, outputs = text.split(" -> ")
        now = (
            given.name + ("" if given.default is None else f"={given.default!s}")
            for given in operation.inputs
        )
        assert hasattr(package.Worker, name)
        assert not list(breaks(parameters_of(inputs), parameters_of(f"({', '.join(now)})"))), name
        assert len(operation.outputs) == (0 if outputs == "None" else outputs.count(",") + 1), name


def test_flags(promised, capsys):
    for command, flags in promised["flags"].items():
        if command == "pytest":
            text = subprocess.check_output([sys.executable, "-m", "pytest", "--help"], text=True)
        else:
            try:
                main([command, "--help"])
            except SystemExit:
                text = capsys.readouterr().out
        assert set(flags.split()) <= set(re.findall(r"--?[\w-]+", text)), command


def test_ids_and_variants(promised):
    """Baselines name both."""
    catalogue = Catalogue()
    for id, names in promised["variants"].items():
        assert {variant_name(id, name) for name in names.split(" | ")} <= {
            variant.name for variant in catalogue.get(id).variants
        }, id
