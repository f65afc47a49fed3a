"""The files that a private case needs, so that a bundle can carry them and no others.

They are found by reading, since a run imports every case of a folder, with all their helpers.
"""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import ID_PATTERN, Entry
from hip_regress._units import MiB
from hip_regress._verdicts.observation import Sources

TOP = "cases"  # their folder in a bundle
_CODE = (".py", ".sh", ".cu", ".cuh", ".hip", ".c", ".cc", ".cpp", ".h", ".hpp")
_LARGEST = MiB
_COMES_WITH_US = ("hip_regress", "pytest", "hip", "rocm", "cuda")
_CODING = re.compile(r"\A((?:.*\n)??[ \t]*#.*?coding[:=][ \t]*)[-\w.]+")


def sources_of(entry: Entry, catalogue: Catalogue, kernels: Iterable[Path] = ()) -> Sources:
    """For a case of the --cases folders, which become one. `kernels` are those that it was seen to load."""
    folders = [folder.resolve() for folder in catalogue.folders] or [entry.path.parent]
    search = _Search(catalogue, folders, folders)
    case_file = next(iter(catalogue.files_of(entry.id)), entry.path)
    search.follow([case_file, *kernels])
    search.add_conftests(case_file, everywhere=True)
    return search.sources(folders)


def sources_under_pytest(
    case_file: Path, root: Path, catalogue: Catalogue, kernels: Iterable[Path]
) -> Sources:
    """For a case that plain pytest found in the project at `root`."""
    root = root if case_file.is_relative_to(root) else case_file.parent
    on_path = (Path(os.path.abspath(folder)) for folder in sys.path)
    roots = [path for path in on_path if path.is_relative_to(root) and not _is_installed(path)]
    search = _Search(catalogue, [root], roots)
    search.follow([case_file, *kernels])
    search.add_conftests(case_file, everywhere=False)
    inside = [path.parent for path in search.texts if path.is_relative_to(root)]
    top = Path(os.path.commonpath([case_file.parent, *inside, *search.used_roots]))
    sources = search.sources([top])
    sources["pytest"] = str(TOP / case_file.relative_to(top))
    sources["import_from"] = [str(TOP / path.relative_to(top)) for path in roots if path in search.used_roots]
    return sources


def _is_installed(folder: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(folder.parts)) or folder.name.startswith("python3")


class _Search:
    def __init__(self, catalogue: Catalogue, folders: Sequence[Path], import_roots: Sequence[Path]) -> None:
        self.texts: dict[Path, str] = {}
        self.used_roots: set[Path] = set()
        self._catalogue, self._folders, self._roots = catalogue, folders, import_roots
        self._lacks: set[str] = set()
        self._asked: set[str] = set()  # whatever could be a fixture's name
        self._defined: set[str] = set()  # the fixtures of the files so far

    def follow(self, paths: Iterable[Path]) -> None:
        for path in (Path(os.path.abspath(path)) for path in paths):
            if path in self.texts:
                continue
            if (text := _text_of(path)) is None:
                self._lacks.add(path.name)
                continue
            self.texts[path] = text
            if path.suffix == ".py":
                self._follow_python(path, _parsed(text))
            else:
                self.follow(self._named(path, re.findall(r'#\s*include\s*"(.+?)"', text)))

    def add_conftests(self, case_file: Path, everywhere: bool) -> None:
        """Those above the case, nearest first, and then any other whose fixture it gets."""
        above = [parent for parent in case_file.parents if self._holds(parent)]
        self.follow(
            path
            for folder in above
            for path in (folder / "conftest.py", folder / "__init__.py")
            if path.is_file()
        )
        others = (path for folder in self._folders if everywhere for path in folder.rglob("conftest.py"))
        offers = {
            path: dict(_fixtures(_parsed(_text_of(path) or "")))
            for path in sorted(others)
            if not _is_installed(path.parent)
        }
        while wanted := [
            path
            for path, fixtures in offers.items()
            if any(always or name in self._asked - self._defined for name, always in fixtures.items())
        ]:
            self.follow(wanted[-1:])  # of several with one name, pytest takes the last
            del offers[wanted[-1]]

    def sources(self, folders: Sequence[Path]) -> Sources:
        files: dict[str, str] = {}
        for path, text in self.texts.items():
            folder = next((folder for folder in folders if path.is_relative_to(folder)), folders[0])
            relative = os.path.relpath(path, folder)
            name = os.path.normpath(f"{TOP}/{relative}")
            if name in files:
                name = f"{TOP}/folder-{folders.index(folder) + 1}/{relative}"
            # A kernel may lie beside the folder. Any further away, its name would be a local path.
            if name.startswith("..") or (relative.startswith("..") and name.count("/") > 1):
                self._lacks.add(path.name)
            else:
                files[name] = text
        return Sources(files=files, lacks=sorted(self._lacks), folders=[*map(str, folders)])

    def _follow_python(self, path: Path, tree: ast.AST) -> None:
        nodes = list(ast.walk(tree))
        strings = [node.value for node in nodes if isinstance(node, ast.Constant) and type(node.value) is str]
        self._asked |= {*strings, *(node.arg for node in nodes if isinstance(node, ast.arg))}
        self._defined |= dict(_fixtures(tree)).keys()
        for level, module, names in _imports(nodes):
            roots = list(path.parents)[level - 1 : level] if level else [*self._roots, path.parent]
            self._import(module, names, roots)
        self.follow(self._named(path, strings))
        # Its workload may depend on another private case, or another's bug may block it.
        named = (self._catalogue.get(string) for string in strings if re.fullmatch(ID_PATTERN, string))
        for other in (entry for entry in named if entry and not entry.is_ours):
            self.follow(self._catalogue.files_of(other.id)[:1])

    def _import(self, module: list[str], names: list[str], roots: list[Path]) -> None:
        for root in roots:
            stems = [root.joinpath(*module[: count + 1]) for count in range(len(module))]
            stems += [root.joinpath(*module, name) for name in names]
            forms = (path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py")))
            if found := [*filter(os.path.isfile, forms)]:
                self.used_roots |= {root} & {*self._roots}
                self.follow(found)
                return
        if module and module[0] not in (*sys.stdlib_module_names, *_COMES_WITH_US):
            self._lacks.add(f"the module {module[0]}")

    def _named(self, path: Path, strings: Iterable[str]) -> list[Path]:
        """The code that a file names, as a program to start or a kernel. Data may be secret, so it stays."""
        found = []
        for name in (string for string in strings if "\0" not in string and len(string) < 256):
            bases = (
                path.parent,
                *self._folders,
                *(folder / "kernels" for folder in (path.parent, *self._folders)),
            )
            places = (Path(os.path.normpath(base / name)) for base in bases)
            if file := next(
                (place for place in places if self._holds(place) and os.path.isfile(place)), None
            ):
                if file.suffix in _CODE:
                    found.append(file)
                else:
                    self._lacks.add(file.name)
        return found

    def _holds(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self._folders)


def _text_of(path: Path) -> str | None:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if path.stat().st_size <= _LARGEST:
            if path.suffix == ".py":
                return _CODING.sub(r"\1utf-8", decode_source(path.read_bytes()))
            return path.read_text("utf-8-sig", errors="replace")
    return None


def _parsed(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.parse("")


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each as its number of leading dots, the parts of its module, and the names that may be submodules."""
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from ((0, alias.name.split("."), []) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield level, module.split(".") if module else [], [alias.name for alias in names]
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "importorskip")):
                    yield 0, name.split("."), []
            case ast.Assign([ast.Name("pytest_plugins")], value):
                named = (constant.value for constant in ast.walk(value) if isinstance(constant, ast.Constant))
                yield from ((0, str(name).split("."), []) for name in named)


def _fixtures(tree: ast.AST) -> Iterator[tuple[str, bool]]:
    """Each one's name, and whether every case gets it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            for decorator in (
                decorator for decorator in map(ast.unparse, node.decorator_list) if "fixture" in decorator
            ):
                renamed = re.search(r"\bname='(\w+)'", decorator)
                yield renamed[1] if renamed else node.name, "autouse=True" in decorator


def words_of_code(name: str, text: str) -> set[str]:
    """The words that cannot be changed without breaking a file: all but those of its strings and comments."""
    if not name.endswith(".py"):
        return {*re.findall(r"\w+", re.sub(r"//.*|/\*(?s:.*?)\*/|^\s*# .*", "", text, flags=re.MULTILINE))}
    nodes = (node for node in ast.walk(_parsed(text)) if not isinstance(node, ast.Constant))
    return {value for node in nodes for _, value in ast.iter_fields(node) if isinstance(value, str)}
