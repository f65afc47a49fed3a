"""Builds the interpreter with a small runner, and runs assembled and compiled kernels on it."""

import functools
import os
import shutil
import struct
import subprocess
import sys
from array import array
from dataclasses import dataclass
from pathlib import Path

import pytest

from hip_regress._runtimes import debian_tool, resolve
from tests.support.native_builds import built

HERE = Path(__file__).parent
SOURCE = HERE.parents[2] / "harness" / "virtual_gpu"
CODE, KERNARG, PACKET, BUFFERS = 0x7F00_0000_0000, 0x7F00_1000_0000, 0x7F00_2000_0000, 0x7E00_0000_0000
TARGETS = {"gfx90a": 90010, "gfx942": 90402, "gfx950": 90500}


def output_of(*command, stdin=b"", env=None):
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def sections(elf):
    """Each as (type, address, contents, link)."""
    (start,), (count,) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    headers = struct.iter_unpack("<4xI8xQQQI20x", elf[start : start + 64 * count])
    return [(kind, address, elf[at : at + size], link) for kind, address, at, size, link in headers]


@dataclass
class Kernel:
    image: bytes
    target: str
    descriptor: int = 0


@dataclass
class Outcome:
    kind: str
    address: int
    read_only: bool
    detail: str
    interrupts: list[int]


class Gpu:
    def __init__(self, runner, folder):
        self.runner, self.image = runner, folder / "image"

    def command(self, target, *words):
        # ThreadSanitizer cannot start under some kernels' wide address randomisation.
        fixed_layout = ["setarch", "-R"] if "thread" in self.runner.name else []
        return (
            output_of(*fixed_layout, self.runner, str(TARGETS[target]), *map(str, words))
            .decode()
            .splitlines()
        )

    def dispatch(
        self, kernel, *arguments, grid=(64,), group=(64,), regions=(), stack=0, threads=1, stop_ms=0
    ):
        """An integer argument takes 8 bytes; a buffer is passed by address, and updated in place.

        `grid` counts work-items. `regions` are further (address, buffer) pairs; `bytes` are read-only.
        """
        grid, group = (*grid, 1, 1)[:3], (*group, 1, 1)[:3]
        values = [a if isinstance(a, int) else BUFFERS + (n << 32) for n, a in enumerate(arguments)]
        counts, remainders = zip(
            *(divmod(n, size or 1) for n, size in zip(grid, group, strict=True)), strict=True
        )
        kernarg = struct.pack(f"<{len(values)}Q3I6H40xH190x", *values, *counts, *group, *remainders, 3)
        lds, scratch = struct.unpack_from("<II", kernel.image, kernel.descriptor)
        scratch += stack
        packet = struct.pack("<2xH3H2x5I32x", 3, *group, *grid, scratch, lds)
        buffers = [pair for pair in zip(values, arguments, strict=True) if not isinstance(pair[1], int)]
        mapped = [(CODE, kernel.image), (KERNARG, kernarg), (PACKET, packet), *buffers, *regions]
        views = [(address, memoryview(data).cast("B")) for address, data in mapped]
        self.image.write_bytes(b"".join(view for _, view in views))
        layout = [word for address, view in views for word in (address, len(view), int(not view.readonly))]
        addresses = (CODE + kernel.descriptor, KERNARG, PACKET)
        lines = self.command(
            kernel.target,
            "run",
            self.image,
            threads,
            stop_ms,
            *addresses,
            *grid,
            *group,
            scratch,
            lds,
            *layout,
        )
        with self.image.open("rb") as image:
            for _, view in views:
                image.readinto(bytearray(view) if view.readonly else view)
        interrupts, [line] = lines[:-threads], set(lines[-threads:])
        kind, address, read_only, detail = line.split("|")
        return Outcome(kind, int(address), read_only == "1", detail, list(map(int, interrupts)))

    def run(self, *arguments, **options):
        outcome = self.dispatch(*arguments, **options)
        assert outcome.kind == "finished", outcome


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    @functools.cache
    def build(sanitizer=""):
        flags = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"] if sanitizer else ["-O2"]
        folders = SOURCE / "shader", SOURCE / "shader/instructions"
        units = [*(sorted(folder.glob("*.cpp")) for folder in folders), [HERE / "runner.cpp"]]
        name = f"runner-{sanitizer.partition(',')[0] or 'plain'}"
        runner = built(name, units, ["-Wall", "-Wextra", "-Werror", *flags])
        return Gpu(runner, tmp_path_factory.mktemp("shader"))

    return build


@pytest.fixture(scope="session")
def gpu(build):
    return build()


@pytest.fixture(scope="session")
def llvm_mc():
    names = [f"llvm-mc-{version}" for version in range(15, 30)] + ["llvm-mc"]
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, "These tests need llvm-mc: install Debian's llvm-15."
    # LLVM 15 knows gfx942's instructions as gfx940's.
    listing = subprocess.run([found, "-triple=amdgcn", "-mcpu=help"], input=b"", capture_output=True).stderr
    cpus = {"gfx90a": "gfx90a", "gfx942": "gfx942" if b"gfx942" in listing else "gfx940"}
    commands = {target: [found, f"-mcpu={cpu}"] for target, cpu in cpus.items()}
    # gfx950 needs LLVM 20 or later, which the pinned hipcc has.
    hipcc = debian_tool("hipcc")
    variables = [f"{name}={value}" for name, value in hipcc.environment().items()]
    [newest] = hipcc.root.glob("usr/lib/llvm-*/bin/llvm-mc")
    commands["gfx950"] = ["env", *variables, newest, "-mcpu=gfx950"]
    return {target: [*command, "-triple=amdgcn-amd-amdhsa"] for target, command in commands.items()}


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="session")
def assemble(llvm_mc):
    """The kernel has 64 VGPRs and 64 AGPRs, its arguments' address in s[0:1] and its workgroup's ID in s2."""

    def assemble(text, lds=0, scratch=0, denormals=True, ieee=True, preload=range(0), target="gfx90a"):
        source = text.replace(";", "\n") + "\ns_endpgm\n"
        elf = output_of(*llvm_mc[target], "-filetype=obj", "-o", "-", stdin=source.encode())
        [code] = [contents for kind, _, contents, _ in sections(elf) if kind == 1]
        resources1 = 15 | (0xF0 if denormals else 0xC0) << 12 | 1 << 21 | ieee << 23
        # With scratch on gfx90a, s[2:3] is its base, s4 the workgroup's ID and s5 the wave's offset.
        user_sgprs, properties = (4, 0x28) if scratch and target == "gfx90a" else (2, 0x08)
        resources2 = user_sgprs + len(preload) << 1 | 1 << 7 | (scratch > 0)
        fields = (
            lds,
            scratch,
            256,
            15,
            resources1,
            resources2,
            properties,
            preload.start << 7 | len(preload),
        )
        return Kernel(struct.pack("<II8xQ20xIIIHH196x", *fields) + code, target)

    return assemble


@pytest.fixture(scope="session")
def compile_hip():
    """Compiles a file of kernels/, here or in the project, and gives its kernels by name."""

    @functools.cache
    def compile_hip(name, *options, target="gfx90a", release="6.3.3"):
        runtime = resolve("7.2.4" if target == "gfx950" else release)
        library = runtime.root / "lib" / "libhiprtc.so"
        path = next(p for p in (HERE / "kernels" / name, HERE.parents[2] / "kernels" / name) if p.exists())
        command = (sys.executable, HERE / "hiprtc.py", library, f"--offload-arch={target}", *options)
        parts = sections(output_of(*command, stdin=path.read_bytes(), env=os.environ | runtime.environment()))
        image = bytearray(max(address + len(contents) for _, address, contents, _ in parts if address))
        for kind, address, contents, _ in parts:
            if kind == 1 and address:
                image[address : address + len(contents)] = contents
        [(symbols, strings)] = [(contents, parts[link][2]) for kind, _, contents, link in parts if kind == 11]
        named = {
            strings[at : strings.index(0, at)].decode(): address
            for at, address in struct.iter_unpack("<I4xQ8x", symbols)
        }
        return {
            name[:-3]: Kernel(bytes(image), target, at) for name, at in named.items() if name.endswith(".kd")
        }

    return compile_hip


@pytest.fixture(scope="session")
def evaluate(gpu, assemble):
    """Runs one wave with registers set as given (v1=..., a number or a list a lane); returns v0's lanes.

    v0 starts as the lane's number. With `wide`, returns v[0:1].
    """

    def evaluate(text, wide=False, options=None, **registers):
        data = array("I")
        lines = ["s_load_dwordx2 s[100:101], s[0:1], 0", "v_lshlrev_b32 v63, 2, v0"]
        for index, (register, value) in enumerate(registers.items()):
            data.extend(word & 0xFFFFFFFF for word in (value if isinstance(value, list) else [value] * 64))
            lines.append(f"global_load_dword {register}, v63, s[100:101] offset:{256 * index}")
        lines += [text, "s_mov_b64 exec, -1", "global_store_dword v63, v0, s[100:101]"]
        lines.append("global_store_dword v63, v1, s[100:101] offset:256")
        data.extend([0] * 128)
        gpu.run(assemble(";".join(lines), **options or {}), data)
        return [data[lane] | (data[64 + lane] << 32 if wide else 0) for lane in range(64)]

    return evaluate
