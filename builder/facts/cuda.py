"""What CUDA toolkits and the base images that hold them ask of a machine."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from builder import facts
from builder.facts.gpus import Gpu
from builder.facts.versions import minor, numbers

# How images' names spell a distribution. Its version, or its release's name, follows.
DISTRIBUTIONS = {
    "ubuntu": r"ubuntu[:-]?(\d\d\.\d\d)",
    "debian": r"debian[:-]?(\d+)",
    "rhel": r"(?:\bubi|rockylinux|almalinux|centos)[:-]?(\d+)",
}


@dataclass(frozen=True)
class BaseRequirement:
    """NVIDIA_REQUIRE_CUDA: a driver of this toolkit or later, or of an older branch that is listed."""

    cuda: str
    older: frozenset[int] | None  # None where the facts do not list them
    older_on_geforce: frozenset[int] = field(default_factory=frozenset)

    @classmethod
    def parse(cls, text: str) -> "BaseRequirement | None":
        least = re.search(r"(?:^| )cuda>=([\d.]+)", text)
        if not least:
            return None
        pairs = re.findall(r"brand=(\w+),driver>=(\d+)", text)
        geforce = frozenset(int(branch) for brand, branch in pairs if brand.startswith("geforce"))
        return cls(least[1], frozenset(int(branch) for _, branch in pairs), geforce)

    def admits(self, gpu: Gpu, branch: int) -> bool | None:
        """Whether the image starts with a driver of this branch. None where the facts do not say."""
        if numbers(self.cuda) < (11,):
            return True  # NGC asks for 9.0, and leaves the rest to its start-up. torch needs a later driver than that
        needed = toolkit_branch(self.cuda)
        if needed is not None and branch >= needed:
            return True
        if needed is None or self.older is None:
            return None
        return branch in (self.older_on_geforce if gpu.is_geforce else self.older)


@cache
def source(topic: str) -> str:
    """The link that the facts about `topic` come from."""
    return str(facts.load("cuda")["sources"][topic])


def _toolkit(cuda: str) -> dict[str, Any]:
    entry: dict[str, Any] = facts.load("cuda")["toolkits"].get(minor(cuda), {})
    return entry


def _major(cuda: str, key: str) -> str | None:
    value: str | None = facts.load("cuda")["majors"].get(cuda.partition(".")[0], {}).get(key)
    return value


@cache
def driver_floor(cuda: str) -> str | None:
    """The oldest driver that runs any toolkit of this major version."""
    return _major(cuda, "driver")


def oldest_capability(cuda: str) -> str | None:
    return _major(cuda, "capability")


@cache
def toolkit_branch(cuda: str) -> int | None:
    """The driver branch that came with this toolkit."""
    return _toolkit(cuda).get("branch")


@cache
def older_branches(major: str) -> frozenset[int]:
    """The older driver branches that any nvidia/cuda image of this major version admits."""
    toolkits = facts.load("cuda")["toolkits"].items()
    entries = [entry for version, entry in toolkits if version.partition(".")[0] == major]
    return frozenset(branch for entry in entries for branch in entry.get("older", ()))


@cache
def gpu_branch(capability: str) -> int | None:
    """The first driver branch that supports GPUs of this capability."""
    toolkits = facts.load("cuda")["toolkits"].values()
    return next((entry["branch"] for entry in toolkits if capability in entry.get("gpus", ())), None)


@cache
def last_branch(capability: str) -> int | None:
    """The last driver branch that supports GPUs of this capability, if support has ended."""
    branches: dict[str, int] = facts.load("cuda")["last-branch"]
    return branches.get(capability) or branches.get(capability.partition(".")[0])


def image(cuda: str, kind: str = "base") -> str | None:
    """The nvidia/cuda image of a toolkit."""
    tag = _toolkit(cuda).get("tag")
    return f"nvidia/cuda:{tag[0]}-{kind}-{tag[1]}" if tag else None


@cache
def ngc(image: str) -> dict[str, str]:
    """What is known of one of NVIDIA's PyTorch images. Empty for any other image."""
    tag = re.search(r"(?:^|/)nvidia/pytorch:(\d\d\.\d\d)", image)
    return dict(facts.load("cuda")["ngc"].get(tag[1], {})) if tag else {}


@cache
def image_cuda(image: str) -> str | None:
    """The toolkit in an image, as its name tells."""
    tag = re.search(r"(?:^|/)nvidia/cuda:(\d\d\.\d+)", image)
    return tag[1] if tag else ngc(image).get("cuda")


@cache
def base_requirement(image: str) -> BaseRequirement | None:
    """Which drivers an nvidia/cuda image accepts. None for any other image."""
    cuda = image_cuda(image)
    if cuda is None or ngc(image):
        return None
    entry = _toolkit(cuda)
    if "older" not in entry:
        return BaseRequirement(cuda, None)
    older = frozenset(entry["older"])
    older_on_geforce = older if entry.get("geforce") else frozenset()
    return BaseRequirement(cuda, older, older_on_geforce)


def compat_branch(image: str) -> int | None:
    """The driver branch of the forward-compatibility library in an nvidia/cuda image. None for any other image."""
    requirement = base_requirement(image)
    return toolkit_branch(requirement.cuda) if requirement else None


@cache
def glibc(image: str) -> str | None:
    """The glibc of an image, as the distribution in its name tells."""
    known: dict[str, dict[str, str]] = facts.load("cuda")["glibc"]
    for distribution, pattern in DISTRIBUTIONS.items():
        version = re.search(pattern, image)
        if version:
            return known[distribution].get(version[1])
    for word in re.findall(r"[a-z]+", image.rpartition("/")[2]):
        if word in known["codenames"]:
            return known["codenames"][word]
    return known["ubuntu"].get(ngc(image).get("ubuntu", ""))


@cache
def is_older(driver: str, floor: str) -> bool:
    """Whether a driver is older than `floor`. A bare branch, such as 525, stands for its newest driver."""
    have = numbers(driver)
    return have < numbers(floor)[: len(have)]
