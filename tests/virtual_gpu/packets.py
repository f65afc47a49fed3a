"""Packets as lists of words."""

EXECUTABLE = 1 << 30
S_ENDPGM = 0xBF810000


def halves(address):
    return [address & 0xFFFFFFFF, address >> 32]


def pm4(opcode, *words):
    return [3 << 30 | len(words) - 1 << 16 | opcode << 8, *words]


def write_data(address, *words):
    return pm4(0x37, 5 << 8, *halves(address), *words)


def wait_until(address, value):
    return pm4(0x3C, 3 | 1 << 4, *halves(address), value, 0xFFFFFFFF, 4)


def release(address, value, event=None):
    return pm4(
        0x49, 0x514, 1 << 29 | (0 if event is None else 2 << 24), *halves(address), value, 0, event or 0
    )


def jump(address, words):
    return pm4(0x3F, *halves(address), words | 1 << 23)


def set_registers(first, *values):
    """Numbered from COMPUTE_DISPATCH_INITIATOR."""
    return pm4(0x76, 0x200 + first, *values)


def pm4_dispatch(code, groups=1, arguments=(0, 0)):
    """Of one work-item each. The arguments are in s0 and s1, and the workgroup's ID in s2."""
    return [
        *set_registers(0x07, 1, 1, 1),
        *set_registers(0x0C, *halves(code >> 8)),
        *set_registers(0x12, 0, 2 << 1 | 1 << 7),
        *set_registers(0x40, *arguments),
        *pm4(0x15, groups, 1, 1, 1),
    ]


def aql_dispatch(kernel, dimensions=1, workgroup=1, lds=0):
    return [2 | dimensions << 16, workgroup | 1 << 16, 1, 1, 1, 1, 0, lds, *halves(kernel), *[0] * 6]


def descriptor():
    """Of a kernel whose code follows 256 bytes after it."""
    return [0, 0, 0, 0, 256, *[0] * 11]
