"""One rank sends another a message from a small buffer, and from two of SIZE bytes, and frees each."""

import ctypes
import os
import sys
from pathlib import Path

import ranks
from buffers import allocate, call, ramp

SIZE, MESSAGE = int(sys.argv[1]), 1 << 20


def main(rank: ranks.Rank) -> None:
    hip = ctypes.CDLL("libamdhip64.so", ctypes.RTLD_GLOBAL)
    mpi = ctypes.CDLL(os.environ.get("MPI_LIBRARY", "libmpi.so.40"), ctypes.RTLD_GLOBAL)
    world, byte = (
        ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{name}")) for name in ("comm_world", "byte")
    )
    call(hip, "hipSetDevice", 0)
    call(mpi, "MPI_Init", None, None)
    version = ctypes.create_string_buffer(8192)
    call(mpi, "MPI_Get_library_version", version, ctypes.byref(ctypes.c_int()))
    ranks.say("version", version.value.decode().partition(",")[0].removeprefix("Open MPI v"))
    if "libuct_rocm" not in Path("/proc/self/maps").read_text():
        ranks.stop("skipped", "this Open MPI has no UCX with ROCm's transports; build UCX --with-rocm")
    local = allocate(hip, MESSAGE)
    local.write(bytes(MESSAGE))
    rank.reached("started")

    for start, (size, step) in enumerate(
        [(MESSAGE, "small buffer"), (SIZE, "buffer"), (SIZE, "next buffer")]
    ):
        if rank.number == 0:
            buffer = allocate(hip, size)
            buffer.write(ramp(MESSAGE, start), size - MESSAGE)
            call(mpi, "MPI_Send", buffer.address + size - MESSAGE, MESSAGE, byte, 1, 0, world)
            buffer.free()
        else:
            call(mpi, "MPI_Recv", local.address, MESSAGE, byte, 0, 0, world, None)
            ranks.expect(local.read(MESSAGE), ramp(MESSAGE, start))
        rank.reached(step)
    call(mpi, "MPI_Finalize")


# Open MPI takes UCX by itself only where there is a network card for it.
os.environ.update(OMPI_MCA_pml="ucx", OMPI_MCA_pml_ucx_tls="any", OMPI_MCA_pml_ucx_devices="any")
os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
mpirun = [os.environ.get("MPIRUN", "mpirun"), "-n", "2", "--host", "localhost:2", "--bind-to", "none"]
ranks.run(main, 2, is_bound=False, launcher=mpirun)
