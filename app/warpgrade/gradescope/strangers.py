"""For a container with no Landlock: capture and replay each run as a user who owns nothing else.

A submission then cannot read the problem, write the results, or reach into replay or the grader.
It keeps what any user of the container has, such as the network.
"""

from warpgrade.isolation.local import SeparateUsersLauncher
from warpgrade.isolation.machine import Machine

STRANGERS = Machine(
    SeparateUsersLauncher({"capture": 64_901, "replay": 64_902}),
    sandbox_reason="this host has no Landlock",
    gpus=(),
    device_reason="it was asked for",
)
