"""The operations that a kernel may use, on either device. The executor has every one."""

import graphlib
from typing import Any

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.ir.model import Flags, Module, Operation, Symbol

_DIALECTS = {
    "arith": """constant select bitcast cmpi cmpf
        addi subi muli divsi divui remsi remui ceildivsi andi ori xori shli shrsi shrui
        maxsi maxui minsi minui addf subf mulf divf remf negf maxnumf minnumf maximumf minimumf
        extsi extui trunci extf truncf sitofp uitofp fptosi fptoui""",
    "math": "absf absi ceil floor exp exp2 log log2 sin cos sqrt rsqrt erf fma",
    "tt": """func call return get_program_id get_num_programs
        make_range splat unsplat broadcast expand_dims reshape trans join split cat gather
        addptr bitcast load store atomic_rmw atomic_cas
        reduce reduce.return scan scan.return dot
        clampf precise_divf precise_sqrt mulhiui extern_elementwise print assert""",
    "scf": "for while condition if yield",
    "cf": "br cond_br",
    "ub": "poison",
    "gpu": "barrier",
    "ttg": "barrier",
    "llvm": "intr.assume",
}
OPERATIONS = frozenset(f"{dialect}.{name}" for dialect, names in _DIALECTS.items() for name in names.split())

_BOTH_PRECISIONS = """exp exp2 exp10 expm1 log log2 log10 log1p pow powi sqrt rsqrt cbrt hypot erf erfc
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    fabs floor ceil trunc round rint nearbyint fmod copysign fma"""
_OTHERS = """fast_expf fast_exp10f fast_logf fast_log2f fast_log10f fast_powf fast_sinf fast_cosf fast_tanf
    fast_fdividef frsqrt_rn saturatef
    isnanf isnand isinff isinfd finitef isfinited signbitf signbitd abs llabs"""
_ROUNDED = "fadd dadd fsub dsub fmul dmul fdiv ddiv frcp drcp fsqrt dsqrt fmaf fma"
LIBDEVICE = frozenset(
    [f"__nv_{name}{suffix}" for name in _BOTH_PRECISIONS.split() for suffix in ("", "f")]
    + [f"__nv_{name}_r{direction}" for name in _ROUNDED.split() for direction in "nzdu"]
    + [f"__nv_{name}" for name in _OTHERS.split()]
)

# Attributes beside an operation's own that steer the compiler. Any other is dropped.
HINTS = frozenset(
    {
        "noinline",
        "tt.constancy",
        "tt.contiguity",
        "tt.disallow_acc_multi_buffer",
        "tt.divisibility",
        "tt.flatten",
        "tt.loop_unroll_factor",
        "tt.num_stages",
        "tt.warp_specialize",
    }
)

_FLAGS = {"#arith.fastmath": {"none"}, "#arith.overflow": {"none", "nsw", "nuw"}, "#ub.poison": set()}
_FAMILIAR_NAMES = {
    "tt.elementwise_inline_asm": "inline assembly",
    "tt.int_to_ptr": "a pointer made from an integer",
    "tt.ptr_to_int": "a pointer cast to an integer",
}


def drop_unknown_hints(module: Module) -> list[Operation]:
    """Gives the operations that had one."""
    altered = [operation for operation in module.walk() if not operation.hints.keys() <= HINTS]
    for operation in altered:
        operation.hints = {name: value for name, value in operation.hints.items() if name in HINTS}
    return altered


def check(module: Module) -> None:
    """Raises unless the module keeps to the allow-list."""
    calls: dict[str, list[str]] = {}
    for name, function in module.functions.items():
        calls[name] = []
        for operation in function.walk():
            _check_operation(operation)
            if operation.name == "tt.func" and operation is not function:
                raise malformed("a function lies inside another")
            if operation.name == "tt.call":
                callee = operation.properties.get("callee")
                if not isinstance(callee, Symbol) or callee.name not in module.functions:
                    raise malformed("the kernel calls a function that it lacks")
                calls[name].append(callee.name)
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError:
        raise _forbidden("recursion", None) from None
    for operation in module.entry.walk():
        if operation.name == "tt.return" and operation.operands:
            message = "A kernel cannot return a value: it must tl.store its result."
            raise Fault("kernel-compile-error", message, operation.line)
    if any(type_.shape for type_ in module.parameters.types):
        raise malformed("the kernel takes a tensor by value")


def _check_operation(operation: Operation) -> None:
    if operation.name not in OPERATIONS:
        raise _forbidden(_FAMILIAR_NAMES.get(operation.name, operation.name[:60]), operation.line)
    properties = operation.properties
    if operation.name == "tt.extern_elementwise":
        symbol = str(properties.get("symbol"))
        if symbol not in LIBDEVICE or properties.get("libname") or properties.get("libpath"):
            raise _forbidden(f"the library function {symbol[:60]}", operation.line)
    types = (*operation.signature.arguments, *operation.signature.results)
    if operation.name == "tt.bitcast" and len({type_.pointer for type_ in types}) > 1:
        raise _forbidden("a cast between a pointer and a number", operation.line)
    if operation.name == "ub.poison" and any(type_.pointer for type_ in types):
        raise _forbidden("an undefined pointer", operation.line)
    _check_attribute([properties, operation.hints])


def _check_attribute(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_attribute(item)
    elif isinstance(value, Flags) and not (value.name in _FLAGS and set(value.flags) <= _FLAGS[value.name]):
        raise malformed("an operation has an unknown attribute")


def _forbidden(what: str, line: int | None) -> Fault:
    return Fault("forbidden-operation", f"The kernel uses {what}, which this grader does not allow.", line)
