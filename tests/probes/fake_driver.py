"""Installed as `sitecustomize`: answers for libcuda and NVML as the JSON in FAKE_DRIVER says."""

import ctypes
import json
import os

SETTINGS = {"gpus": [["Tesla V100", 7, 0]], "cuda": 12020, "absent": False, "errors": {}}
SETTINGS.update(json.loads(os.environ["FAKE_DRIVER"]))
GPUS = SETTINGS["gpus"]
VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(GPUS)))))
CUDA_GPUS = [GPUS[int(index)] for index in VISIBLE.split(",") if index.isdigit()]


def put(target, value):
    getattr(target, "_obj", target).value = value


def capability(handle, major, minor):
    put(major, GPUS[handle.value - 1][1])
    put(minor, GPUS[handle.value - 1][2])


CALLS = {
    "nvmlInit_v2": lambda: 0,
    "nvmlSystemGetDriverVersion": lambda text, size: put(text, b"535.216.01"),
    "nvmlDeviceGetCount_v2": lambda count: put(count, len(GPUS)),
    "nvmlDeviceGetHandleByIndex_v2": lambda index, handle: put(handle, index + 1),
    "nvmlDeviceGetName": lambda handle, text, size: put(text, GPUS[handle.value - 1][0].encode()),
    "nvmlDeviceGetCudaComputeCapability": capability,
    "cuDriverGetVersion": lambda level: put(level, SETTINGS["cuda"]),
    "cuInit": lambda flags: 0 if CUDA_GPUS else 100,
    "cuDeviceGetCount": lambda count: put(count, len(CUDA_GPUS)),
    "cuDeviceGet": lambda device, index: put(device, index),
    "cuDeviceGetName": lambda text, size, device: put(text, CUDA_GPUS[device][0].encode()),
    "cuDeviceGetAttribute": lambda value, key, device: put(
        value, dict(zip((75, 76), CUDA_GPUS[device][1:])).get(key, 0)
    ),
    "cuDevicePrimaryCtxRetain": lambda context, device: 0,
}


class FakeLibrary:
    def __getattr__(self, name):
        error = SETTINGS["errors"].get(name)
        if error == "hang":
            import fake_clock

            fake_clock.hang()
        return lambda *arguments: error or CALLS[name](*arguments) or 0


def load(name, *arguments, real=ctypes.CDLL, **options):
    if name not in ("libcuda.so.1", "libnvidia-ml.so.1"):
        return real(name, *arguments, **options)
    if SETTINGS["absent"]:
        raise OSError(f"{name}: cannot open shared object file")
    return FakeLibrary()


ctypes.CDLL = load
