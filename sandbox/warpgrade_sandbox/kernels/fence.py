"""Keeps a kernel's writes inside one range of memory, which two new first parameters give.

It works on the PTX, so the compiler chooses the same layouts and vectors as for the kernel that was written.
In the place of a write that would leave the range comes one to address 0, where the GPU stops the kernel.
"""

import re
from collections.abc import Callable
from operator import itemgetter

from warpgrade_sandbox.faults import Fault

START, BYTES = "%fence_start", "%fence_bytes"  # registers of every function
_LOADS = f"""
{{ .reg .b64 {START}, {BYTES}; ld.param.u64 {START}, [fence_start]; ld.param.u64 {BYTES}, [fence_bytes];"""

_DEBUG_SECTION = re.compile(r"\t\.section\t\.debug\w+\s*\{[^}]*\}")
_NO_INSTRUCTION = re.compile(r"//.*|\t\.(?:loc|file)\s.*")
_OURS = r"kernel\d+"  # as the printer names them. Any other function is libdevice's
_FUNCTION = re.compile(r"^(?=(?:\.\w+ )?\.(?:entry|func)\b)", re.MULTILINE)
_HEAD = re.compile(rf"[^(]*?\.(entry|func)\s*(?:\([^)]*\)\s*)?{_OURS}\s*\((\s*\))?")
_CALL = re.compile(rf"(\bcall(?:\.uni)?\s+(?:\(\w+\),\s*)?{_OURS},\s*\()(\s*\))?")
# Every instruction that can write to global memory begins with one of these words.
_WRITE = re.compile(
    r"(?<![\w.%$])(?<!::)(?:@(!?%?\w+)\s+)?((?:st|atom|red|cp|multimem|wmma\.store|sust|sured|discard)\.[\w.:]+)([^;]*);"
)
_SPACE = re.compile(r"\.(global|shared|local|param)\b")  # the first is the destination's
_ADDRESS = re.compile(r"\[\s*(%\w+)\s*(?:\+\s*(-?\d+)\s*)?\]")
# These move nothing, or go through a tensor descriptor, whose reach is cut where it is made.
_HARMLESS = re.compile(r"cp\..*\.(?:commit_group|wait_group|wait_all|tensor)\b|cp\.async\.mbarrier")


def fenced(ptx: str) -> str:
    return with_parameters(ptx, _write)


def with_parameters(ptx: str, each_write: Callable[[re.Match[str]], str] = itemgetter(0)) -> str:
    instructions = _NO_INSTRUCTION.sub("", _DEBUG_SECTION.sub("", ptx))
    return "".join(_function(text, each_write) for text in _FUNCTION.split(instructions))


def _function(text: str, each_write: Callable[[re.Match[str]], str]) -> str:
    if not (head := _HEAD.match(text)):
        if any(_space(write[2]) == "global" for write in _WRITE.finditer(text)):
            raise _unknown("a library function that writes to memory")
        return text
    rest = _CALL.sub(_call, _WRITE.sub(each_write, text[head.end() :]))
    if head[1] == "entry":
        parameters, rest = ".param .u64 fence_start, .param .u64 fence_bytes", rest.replace("\n{", _LOADS, 1)
    else:
        parameters = f".reg .b64 {START}, .reg .b64 {BYTES}"
    return text[: head.start(2) if head[2] else head.end()] + parameters + (")" if head[2] else ",") + rest


def _call(call: re.Match[str]) -> str:
    return f"{call[1]}{START}, {BYTES}" + (")" if call[2] else ",")


def _space(opcode: str) -> str | None:
    """None for a generic address."""
    return space[1] if (space := _SPACE.search(opcode)) else None


def _write(write: re.Match[str]) -> str:
    """Changing the predicate takes fewer registers than changing the address would."""
    predicate, opcode, operands = write.groups()
    if _HARMLESS.match(opcode) or _space(opcode) not in ("global", None):
        return write[0]
    if not (opcode.startswith(("st.", "atom.", "red.")) and (address := _ADDRESS.search(operands))):
        raise _unknown(f"the instruction {opcode[:60]}")
    steps = [f"add.s64 %to, {address[1]}, {address[2] or 0}"]
    if _space(opcode) is None:
        steps += ["isspacep.global %in, %to", f"selp.b64 %to, %to, {START}, %in"]
    both, its_own = (".and", f", {predicate}") if predicate else ("", "")
    steps += [
        f"sub.s64 %to, %to, {START}",
        f"setp.lt{both}.u64 %in|%out, %to, {BYTES}{its_own}",
        f"@%in {opcode}{operands}",
        "mov.b64 %to, 0",
        "@%out st.global.u8 [%to], 0",
    ]
    return f"{{ .reg .b64 %to; .reg .pred %in, %out; {'; '.join(steps)}; }}"


def _unknown(what: str) -> Fault:
    return Fault("forbidden-operation", f"The kernel compiles to {what}, which this grader does not allow.")
