"""Compiles HIP source from stdin to a code object on stdout: hiprtc.py LIBRARY [OPTION ...]"""

import ctypes
import sys


def fetch(hiprtc, program, what):
    size = ctypes.c_size_t()
    getattr(hiprtc, f"hiprtcGet{what}Size")(program, ctypes.byref(size))
    data = ctypes.create_string_buffer(size.value)
    getattr(hiprtc, f"hiprtcGet{what}")(program, data)
    return data.raw


def compile_source(library, source, options):
    hiprtc, program = ctypes.CDLL(library), ctypes.c_void_p()
    hiprtc.hiprtcCreateProgram(ctypes.byref(program), source, b"test.cu", 0, None, None)
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    if hiprtc.hiprtcCompileProgram(program, len(words), words):
        sys.exit(fetch(hiprtc, program, "ProgramLog").decode())
    return fetch(hiprtc, program, "Code")


if __name__ == "__main__":
    sys.stdout.buffer.write(compile_source(sys.argv[1], sys.stdin.buffer.read(), sys.argv[2:]))
