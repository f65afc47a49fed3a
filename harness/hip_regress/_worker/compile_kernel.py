"""`python compile_kernel.py SOURCE TARGET OUTPUT`, in a process of its own: some hiprtc builds end theirs.

Beside the output, libraries.json lists the ROCm libraries that it loaded.
"""

import json
import sys
from pathlib import Path
from typing import Any


def _compile(rtc: Any, prefix: str, code_name: str, source: Path, options: list[bytes]) -> bytes:
    def call(name: str, *arguments: Any) -> Any:
        status, *results = getattr(rtc, prefix + name)(*arguments)
        if int(status) and name != "CompileProgram":
            sys.exit(f"{prefix}{name} failed: {status!r}")
        return results[0] if results else status

    def fetch(what: str) -> bytes:
        content = bytearray(call(f"Get{what}Size", program))
        call(f"Get{what}", program, content)
        return bytes(content)

    program = call("CreateProgram", source.read_bytes(), b"kernel.cu", 0, [], [])
    if int(call("CompileProgram", program, len(options), options)):
        sys.exit(fetch("ProgramLog").rstrip(b"\0").decode(errors="replace"))
    return fetch(code_name)


def main(source: Path, target: str, output: Path) -> None:
    if target.startswith("sm_"):
        from cuda.bindings import nvrtc

        image = _compile(nvrtc, "nvrtc", "CUBIN", source, [f"--gpu-architecture={target}".encode()])
    else:
        from hip_regress._worker.backends import HipBackend

        HipBackend.shun_wheels()
        from rocm.bindings import hiprtc

        image = _compile(hiprtc, "hiprtc", "Code", source, [f"--offload-arch={target}".encode()])
        output.with_name("libraries.json").write_text(json.dumps(HipBackend.loaded_libraries()))
    output.write_bytes(image)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[2])
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
