import pytest

from hip_regress._matching.frame_owner import Owner, innermost_owner, owner_of


@pytest.mark.parametrize(
    ("frame", "owner"),
    [
        ("#0  (C)      libhsa-runtime64.so.1.15+0x7e0d1", Owner.ROCM),
        ("#0  (C)      libdrm_amdgpu.so.1+0x81 amdgpu_bo_free", Owner.ROCM),
        ("#3  0x00007f12 in amd::Os::yield() () from /opt/rocm/lib/libamdhip64.so.6", Owner.ROCM),
        ("#3  0x00007f12 in rocr::core::Signal::WaitAny() at signal.cpp:12", Owner.ROCM),
        ("#1  (C)      libm.so.6+0x1234 pow", Owner.SYSTEM),
        ("#1  (C)      [vdso: 12]+0x7a0", Owner.SYSTEM),
        ("#1  0x00007f12 in raise () from /lib/x86_64-linux-gnu/libc.so.6", Owner.SYSTEM),
        ("#2  (C)      train+0x12 hip::Buffer::free()", Owner.PROGRAM),
        ("#2  (C)      libmine.so+0x12", Owner.PROGRAM),
        ("#2  (Python) /src/libamdhip64.py:3 load", Owner.PROGRAM),
        ("#0  (C)      0x55d0a5a5", Owner.UNKNOWN),
    ],
)
def test_whose_a_frame_is(frame, owner):
    assert owner_of(frame) is owner


def test_a_stack_that_is_partly_unreadable_is_judged_by_the_rest():
    wild, system = "#0  (C)      0x10", "#1  (C)      libc.so.6+0x12 exit"
    assert innermost_owner([wild, "#1  (C)      libamdhip64.so.6+0x12", system]) is Owner.ROCM
    assert innermost_owner([wild, system]) is Owner.UNKNOWN
