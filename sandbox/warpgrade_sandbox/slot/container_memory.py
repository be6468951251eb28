"""Whether a container ran out of its own memory. That kill is the job's doing, and the host's is not."""

import re

from warpgrade_sandbox.slot import group

_CGROUP = "/sys/fs/cgroup"


class ContainerMemory:
    def __init__(self) -> None:
        self._at_first = _counts()

    def ran_out(self) -> bool:
        return all(now > before for now, before in zip(_counts(), self._at_first, strict=True))


def _counts() -> tuple[int, int]:
    """How often the container met its limit, and how many of its processes any OOM killer has killed."""
    if events := group.read(f"{_CGROUP}/memory.events"):
        return _count(b"oom ", events), _count(b"oom_kill ", events)
    # The first version of cgroups.
    refusals = (group.read(f"{_CGROUP}/memory/memory.{name}") for name in ("failcnt", "memsw.failcnt"))
    kills = _count(b"oom_kill ", group.read(f"{_CGROUP}/memory/memory.oom_control"))
    return sum(_count(b"", text) for text in refusals), kills


def _count(label: bytes, text: bytes) -> int:
    return sum(map(int, re.findall(rb"^%b(\d+)$" % label, text, re.MULTILINE)))
