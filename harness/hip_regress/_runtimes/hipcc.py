"""What the scripts in a release's SDK run: the pinned hipcc or clang, which is installed on first use."""

import os
import shlex
import signal
import sys
from pathlib import Path

from hip_regress._errors import HipRegressError
from hip_regress._release import Release
from hip_regress._runtimes import sdk
from hip_regress._runtimes.loader import loader_environment
from hip_regress._runtimes.pinned import install

HIPCC = "hipcc"  # its entry in the lock file


def prepare() -> tuple[Path, dict[str, str]]:
    """Installs the compilers. Gives their prefix, and the variables under which they load."""
    root = install(HIPCC)
    return root / "usr", loader_environment(root / "lib", new_glibc=True)


def code_object_flags(release: Release | None) -> list[str]:
    """A release before 6.4 cannot load a newer clang's default."""
    return ["-mcode-object-version=5"] if release and release < Release(6, 4) else []


def main() -> None:
    name, *arguments = sys.argv[1:]
    environment = dict(os.environ)
    tree = Path(environment[sdk.VARIABLE])
    # The command may have changed its folder or its home, or have chosen these very scripts as its compiler.
    os.environ["HIP_REGRESS_CACHE"] = str(tree.parents[1])
    if any(Path(script).name in os.environ.get("CXX", "") for script in sdk.COMPILERS):
        del os.environ["CXX"]
    try:
        prefix, loader = prepare()
    except HipRegressError as error:
        sys.exit(f"hip-regress: {error}")
    [llvm] = prefix.glob("lib/llvm-*")
    environment |= loader | {"ROCM_PATH": str(tree), "HIP_PATH": str(tree), "HIP_PLATFORM": "amd"}
    if name == "hipcc":
        environment["HIP_CLANG_PATH"] = _as_one_word(llvm / "bin")
    # clang takes -cc1 only as its first argument.
    if name in ("hipcc", "clang", "clang++") and not any(word.startswith("-cc1") for word in arguments[:1]):
        arguments = [*_flags(tree, llvm), *arguments] if arguments else []
    for number in (
        signal.SIGPIPE,
        signal.SIGXFSZ,
    ):  # Python ignores these, and the compiler would inherit that.
        signal.signal(number, signal.SIG_DFL)
    program = (llvm if name.startswith("clang") else prefix) / "bin" / name
    os.execve(program, [str(program), *arguments], environment)


def _as_one_word(folder: Path) -> str:
    """hipcc gives clang's path to a shell without quotes."""
    if shlex.quote(str(folder)) == str(folder):
        return str(folder)
    descriptor = os.open(folder, os.O_PATH)
    os.set_inheritable(descriptor, True)
    return f"/proc/self/fd/{descriptor}"


def _flags(tree: Path, llvm: Path) -> list[str]:
    [bitcode] = llvm.glob("lib/clang/*/amdgcn/bitcode")
    return [
        "--start-no-unused-arguments",
        f"--hip-path={tree}",
        f"--rocm-device-lib-path={bitcode}",
        *code_object_flags(Release.parse((tree / ".info/version").read_text().strip())),
        "--end-no-unused-arguments",
    ]
