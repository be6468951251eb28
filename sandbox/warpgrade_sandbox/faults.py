"""The exception that carries a finding."""

from warpgrade_sandbox.protocol.base import MAX_MESSAGE_CHARS, Remark
from warpgrade_sandbox.protocol.task import Case


def printable(text: str, limit: int) -> str:
    """Cuts text to length, and replaces the lone surrogates that JSON cannot carry."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return text.encode(errors="replace").decode()


def sentence_case(words: str) -> str:
    return words[:1].upper() + words[1:]


def remark(code: str, message: str, line: int | None = None, fix: str | None = None) -> Remark:
    known_line = line if line is not None and 1 <= line <= 10_000_000 else None
    return Remark(
        code=code,
        message=printable(message, MAX_MESSAGE_CHARS),
        line=known_line,
        fix=fix and printable(fix, MAX_MESSAGE_CHARS),
    )


def at_case(found: Remark, case: Case, config: str | None = None) -> Remark:
    message = found.message[:1].lower() + found.message[1:]
    with_config = f"with the config `{config}`, " if config else ""
    return remark(found.code, f"At {case.label}, {with_config}{message}", found.line, found.fix)


class Fault(RuntimeError):
    """Something wrong with the submission, in words that are fit for the student."""

    config: str | None = None  # the autotuner's, in whose launch it arose

    def __init__(self, code: str, message: str, line: int | None = None, fix: str | None = None) -> None:
        super().__init__(message)
        self.remark = remark(code, message, line, fix)


class DeviceFault(Fault):
    """After one of these, the CUDA context may be of no more use."""


def malformed(reason: str) -> Fault:
    return Fault("malformed-recording", f"The record of your file's steps is not valid: {reason}.")


class Unfit(Fault):
    """This config cannot run on this card. The autotuner passes over it."""


def check_resources(what: str, needed: int, available: int, card: str) -> None:
    if needed > available:
        raise Unfit(
            "out-of-resources", f"The kernel needs {needed:,} {what}, and the {card} has {available:,}."
        )


def empty_kernel(kernel_in_words: str) -> Fault:
    return Fault(
        "kernel-empty",
        f"{sentence_case(kernel_in_words)} is still empty: nothing that it stores comes from a load.",
    )
