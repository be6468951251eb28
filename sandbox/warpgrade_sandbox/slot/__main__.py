"""Starts a slot. Its one argument is a SlotConfig; frames travel on standard input and output."""

import contextlib
import gc
import os
import socket
import sys
import traceback

from warpgrade_sandbox.protocol.slots import MAX_SCRATCH_FILES, Frame, SlotConfig, code_digest
from warpgrade_sandbox.slot import host, landlock, linux
from warpgrade_sandbox.slot.supervisor import Refusal, Service, supervise
from warpgrade_sandbox.slot.usage import Meter


def main() -> None:
    service = Service(os.dup(0), outgoing := os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError):  # the service has gone
        try:
            config = _read_config(sys.argv[1])
            is_reusable = _check_host(config)
            if config.nice:
                linux.give_way(config.nice)
            has_tmpfs = config.confinement == "container" or (
                config.confinement == "local"
                and linux.enter_namespaces(config.scratch, config.scratch_bytes, 2 * MAX_SCRATCH_FILES)
            )
            linux.set_dumpable(False)
            parent = _fork_parent(config, not_its_own=(service.incoming, outgoing))
            supervise(config, service, parent, Meter(config.scratch, has_tmpfs, config.gpu), is_reusable)
        except Refusal as refusal:
            service.send(Frame.REFUSED, str(refusal).encode(errors="replace"))


def _read_config(text: str) -> SlotConfig:
    with contextlib.suppress(ValueError):
        if (config := SlotConfig.model_validate_json(text)).code == code_digest():
            return config
    raise Refusal("it holds another version of warpgrade; run `warpgrade build-image`")


def _check_host(config: SlotConfig) -> bool:
    """Returns whether the slot may serve more than one job."""
    if config.confinement == "none":
        return True
    # A container that holds no secret needs no Landlock, if it is thrown away after each job.
    is_bare_container = config.confinement == "container" and not any(map(os.path.exists, config.hidden))
    if reason := host.obstacle(needs_landlock=not is_bare_container):
        raise Refusal(reason)
    return landlock.abi_version() > 0


def _fork_parent(config: SlotConfig, not_its_own: tuple[int, ...]) -> socket.socket:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork():
        theirs.close()
        return ours
    try:
        ours.close()
        for descriptor in not_its_own:
            os.close(descriptor)
        gc.disable()  # until the parent is warm: collecting as torch loads takes a tenth of the start
        from warpgrade_sandbox.slot import parent  # the supervisor stays small

        with contextlib.suppress(ConnectionError):
            parent.serve(config, theirs)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
