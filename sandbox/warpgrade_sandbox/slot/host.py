"""Whether this host can confine a child. Run as a program, it prints what is in the way."""

from warpgrade_sandbox.slot import landlock, seccomp


def obstacle(needs_landlock: bool = True) -> str | None:
    try:
        seccomp.library()
    except OSError:
        return "libseccomp is missing; install the package libseccomp2"
    if needs_landlock and not landlock.abi_version():
        return (
            "this kernel has no Landlock, which takes Linux 5.13 or later with `landlock` in its `lsm=` list"
        )
    return None


if __name__ == "__main__":
    print(obstacle() or "")
