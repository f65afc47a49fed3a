import sys
from types import SimpleNamespace

import pytest

from hip_regress._devices.base import Needs
from hip_regress._devices.cuda import CudaDevice
from hip_regress._errors import HarnessError, UsageError


class NVMLError(Exception):
    pass


@pytest.fixture
def nvml(monkeypatch):
    """Three GPUs. A handle is the GPU's index, and so is its memory in use."""
    library = SimpleNamespace(
        NVMLError=NVMLError,
        NVMLError_NoPermission=PermissionError,
        NVML_DEVICE_MIG_ENABLE=1,
        NVML_COMPUTEMODE_DEFAULT=0,
        nvmlInit=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "570.1",
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetName=lambda gpu: "H100",
        nvmlDeviceGetUUID=lambda gpu: f"GPU-{gpu}abc",
        nvmlDeviceGetPciInfo=lambda gpu: SimpleNamespace(domain=0, bus=gpu, device=0),
        nvmlDeviceGetCudaComputeCapability=lambda gpu: (9, 0),
        nvmlDeviceGetMemoryInfo=lambda gpu: SimpleNamespace(total=80, used=gpu),
        nvmlDeviceGetMigMode=lambda gpu: [0, 0],
        nvmlDeviceGetComputeMode=lambda gpu: 0,
        nvmlDeviceGetComputeRunningProcesses=lambda gpu: [SimpleNamespace(pid=1, usedGpuMemory=None)] * 2,
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    return library


@pytest.mark.parametrize("visible", ["0,2", "GPU-0, GPU-2a", "0,2,junk,1"])
def test_workers_and_probe_get_the_same_gpu(nvml, tmp_path, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    device = CudaDevice([1], tmp_path)
    with device.lease(Needs(), tmp_path) as lease:
        assert (lease.environment, lease.probe.used()) == ({"CUDA_VISIBLE_DEVICES": "GPU-2abc"}, 2)
    assert device.info.target == "sm_90"


def test_numbers_are_not_guessed_among_unlike_gpus(nvml, tmp_path, monkeypatch):
    nvml.nvmlDeviceGetName = lambda gpu: ["T4", "H100", "H100"][gpu]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(UsageError, match="CUDA_DEVICE_ORDER"):
        CudaDevice((), tmp_path)


def test_foreign_pids_alone_prove_no_other_job(nvml, tmp_path):
    with CudaDevice((), tmp_path, root=tmp_path).lease(Needs(), tmp_path) as lease:
        assert lease.other_jobs(frozenset({41, 42})) == []
        assert len(lease.other_jobs(frozenset({41}))) == 1


def no_driver():
    raise NVMLError("Driver Not Loaded")


@pytest.mark.parametrize(
    ("call", "answer", "message"),
    [
        ("nvmlInit", no_driver, "Driver Not Loaded.*nvidia-smi"),
        ("nvmlDeviceGetCount", lambda: 0, "no NVIDIA GPU"),
        ("nvmlDeviceGetMigMode", lambda gpu: [1, 1], "MIG"),
        ("nvmlDeviceGetComputeMode", lambda gpu: 3, "compute mode"),
    ],
)
def test_unusable_gpu_gives_the_reason(nvml, tmp_path, call, answer, message):
    setattr(nvml, call, answer)
    with pytest.raises(HarnessError, match=message):
        CudaDevice((), tmp_path)


def test_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    with pytest.raises(HarnessError, match=r"hip-regress\[cuda\]"):
        CudaDevice((), tmp_path)
