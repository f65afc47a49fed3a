"""An owner registers a cache of SIZE bytes, and a peer reads and writes it. Then both engines end."""

import ctypes
import sys

import ranks
from buffers import allocate, ramp

SIZE, BLOCK = int(sys.argv[1]), 2 << 20
LAST = SIZE - BLOCK


def main(rank: ranks.Rank) -> None:
    from mooncake import engine as library

    def check(status: int) -> None:
        if status:
            raise SystemExit(f"Mooncake gave {status}")

    hip, is_owner = ctypes.CDLL(library.__file__), rank.number == 0
    if not hasattr(hip, "hipMalloc"):
        ranks.stop("skipped", "this Mooncake is not built for ROCm; install mooncake-transfer-engine-rocm")
    engine, size = library.TransferEngine(), SIZE if is_owner else BLOCK
    check(engine.initialize("127.0.0.1", "P2PHANDSHAKE", "hip", ""))
    buffer = allocate(hip, size)
    buffer.write(ramp(BLOCK) if is_owner else bytes(BLOCK), size - BLOCK)
    rank.reached("started")

    check(engine.register_memory(buffer.address, size))
    owner, cache = rank.exchange((f"127.0.0.1:{engine.get_rpc_port()}", buffer.address))[0]
    if not is_owner:
        check(engine.transfer_sync_read(owner, buffer.address, cache + LAST, BLOCK))
        ranks.expect(buffer.read(BLOCK), ramp(BLOCK))
        check(engine.transfer_sync_write(owner, buffer.address, cache, BLOCK))
    rank.exchange()
    ranks.expect(buffer.read(BLOCK), ramp(BLOCK))
    rank.reached("transferred")

    check(engine.unregister_memory(buffer.address))
    del engine
    rank.exchange()
    buffer.free()
    rank.reached("freed")


ranks.run(main, 2, is_bound=False)
