"""Runs kernels of the HIP source on stdin, each as two workgroups of 128: launch.py TARGET KERNEL ..."""

import ctypes
import sys

from hiprtc import compile_source


def call(name, *arguments):
    if status := getattr(hip, name)(*arguments):
        sys.exit(f"{name} gave error {status}")


if __name__ == "__main__":
    target, *names = sys.argv[1:]
    hip, module, kernel = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p(), ctypes.c_void_p()
    code = compile_source("libhiprtc.so", sys.stdin.buffer.read(), [f"--offload-arch={target}"])
    call("hipModuleLoadData", ctypes.byref(module), code)
    for name in names:
        call("hipModuleGetFunction", ctypes.byref(kernel), module, name.encode())
        call("hipModuleLaunchKernel", kernel, 2, 1, 1, 128, 1, 1, 0, None, None, None)
        call("hipDeviceSynchronize")
        ctypes.CDLL(None).fflush(None)
