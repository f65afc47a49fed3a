"""Compiles HIP source from stdin to a code object on stdout: hiprtc.py LIBRARY [OPTION ...]"""

import ctypes
import sys


def fetch(hiprtc, program, what):
    size = ctypes.c_size_t()
    getattr(hiprtc, f"hiprtcGet{what}Size")(program, ctypes.byref(size))
    data = ctypes.create_string_buffer(size.value)
    getattr(hiprtc, f"hiprtcGet{what}")(program, data)
    return data.raw


if __name__ == "__main__":
    hiprtc = ctypes.CDLL(sys.argv[1])
    options = [option.encode() for option in sys.argv[2:]]
    program = ctypes.c_void_p()
    hiprtc.hiprtcCreateProgram(ctypes.byref(program), sys.stdin.buffer.read(), b"test.cu", 0, None, None)
    if hiprtc.hiprtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
        sys.exit(fetch(hiprtc, program, "ProgramLog").decode())
    sys.stdout.buffer.write(fetch(hiprtc, program, "Code"))
