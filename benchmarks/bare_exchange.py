"""The script that a two-process case replaces. `bare_exchange.py N` prints the seconds for N exchanges."""

import ctypes
import subprocess
import sys
import time


def checked(result):
    assert not result[0], result
    return result[-1]


def role(name):
    from hip import hip

    checked(hip.hipInit(0))
    if name == "producer":
        handle = checked(hip.hipIpcGetMemHandle(checked(hip.hipMalloc(1 << 20))))
        print(ctypes.string_at(int(handle), 64).hex(), flush=True)
        sys.stdin.read()
    else:
        handle = ctypes.create_string_buffer(bytes.fromhex(input()), 64)
        checked(hip.hipIpcCloseMemHandle(checked(hip.hipIpcOpenMemHandle(ctypes.addressof(handle), 1))))


def exchange():
    producer = subprocess.Popen([sys.executable, __file__, "producer"], stdin=-1, stdout=-1)
    subprocess.run([sys.executable, __file__, "consumer"], stdin=producer.stdout, check=True)
    producer.communicate()
    assert producer.returncode == 0


if sys.argv[1].isdigit():
    start = time.perf_counter()
    for _ in range(int(sys.argv[1])):
        exchange()
    print(time.perf_counter() - start)
else:
    role(sys.argv[1])
