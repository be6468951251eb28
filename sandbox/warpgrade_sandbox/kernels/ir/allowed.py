"""The operations that a kernel may use, on either device. The executor has every one."""

import graphlib
from typing import Any

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.ir.library import ASSEMBLY, LIBDEVICE, elements_of
from warpgrade_sandbox.kernels.ir.model import Flags, Module, Numbers, Operation, Symbol, Type

_DIALECTS = {
    "arith": """constant select bitcast cmpi cmpf
        addi subi muli divsi divui remsi remui ceildivsi andi ori xori shli shrsi shrui
        maxsi maxui minsi minui addf subf mulf divf remf negf maxnumf minnumf maximumf minimumf
        extsi extui trunci extf truncf sitofp uitofp fptosi fptoui""",
    "math": "absf absi ceil floor exp exp2 log log2 sin cos sqrt rsqrt erf fma",
    "tt": """func call return get_program_id get_num_programs
        make_range splat unsplat broadcast expand_dims reshape trans join split cat gather
        addptr bitcast int_to_ptr ptr_to_int load store atomic_rmw atomic_cas
        make_tensor_descriptor descriptor_load descriptor_store descriptor_reduce
        descriptor_gather descriptor_scatter
        reduce reduce.return scan scan.return map_elementwise map_elementwise.return histogram dot dot_scaled
        fp_to_fp clampf approx_divf precise_divf precise_sqrt mulhiui extern_elementwise elementwise_inline_asm
        grid_dependency_wait grid_dependency_launch_dependents print assert""",
    "scf": "for while condition if yield",
    "cf": "br cond_br",
    "ub": "poison",
    "gpu": "barrier",
    "ttg": "barrier",
    "llvm": "intr.assume",
}
OPERATIONS = frozenset(f"{dialect}.{name}" for dialect, names in _DIALECTS.items() for name in names.split())

NO_HOISTING = "llvm.loop_annotation"  # `disable_licm`, the only one that Triton writes

# Attributes beside an operation's own that steer the compiler. Any other is dropped.
HINTS = frozenset(
    {
        NO_HOISTING,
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

_FLAGS = {
    "#arith.fastmath": {"none"},
    "#arith.overflow": {"none", "nsw", "nuw"},
    "#tt.cache_policy": {
        *(f"cache_modifier={name}" for name in ("none", "ca", "cg", "wb", "cs", "wt", "cv")),
        *(f"eviction_policy=evict_{name}" for name in ("normal", "first", "last")),
    },
    "#ub.poison": set(),
}


def drop_unknown_hints(module: Module) -> list[Operation]:
    """Gives the operations that had one."""
    altered = []
    for operation in module.walk():
        of_values = (operation.properties.get(name) for name in ("arg_attrs", "res_attrs"))
        listed = [hints for each in of_values if isinstance(each, list) for hints in each]
        for hints in (operation.hints, *(hints for hints in listed if isinstance(hints, dict))):
            for name in hints.keys() - HINTS:
                del hints[name]
                altered.append(operation)
            if NO_HOISTING in hints:
                hints[NO_HOISTING] = None  # the printer knows its value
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
    _check_parameters(module.parameters.types)


def _check_parameters(types: list[Type]) -> None:
    if any(type_.shape for type_ in types):
        raise malformed("the kernel takes a tensor by value")
    for position, type_ in enumerate(types):
        if type_.tile:
            rank = len(type_.tile.shape)
            if types[position + 1 : position + 1 + 2 * rank] != [Type("i32")] * rank + [Type("i64")] * rank:
                raise malformed("a tensor descriptor comes without its shape and strides")


def _check_operation(operation: Operation) -> None:
    if operation.name not in OPERATIONS:
        raise _forbidden(operation.name[:60], operation.line)
    properties = operation.properties
    if operation.name == "tt.extern_elementwise":
        symbol = str(properties.get("symbol"))
        is_foreign = properties.get("libname") or properties.get("libpath")
        if is_foreign or LIBDEVICE.get(symbol) != elements_of(operation):
            raise _forbidden(f"the library function {symbol[:60]}", operation.line)
    if operation.name == "tt.elementwise_inline_asm" and not _is_tritons_own_assembly(operation):
        raise _forbidden("inline assembly", operation.line)
    types = (*operation.signature.arguments, *operation.signature.results)
    if operation.name == "tt.bitcast" and len({type_.pointer for type_ in types}) > 1:
        raise _forbidden("a cast between a pointer and a number", operation.line)
    if operation.name == "ub.poison" and any(type_.pointer for type_ in types):
        raise _forbidden("an undefined pointer", operation.line)
    if operation.name in ("tt.reduce", "tt.scan") and any(type_.pointer for type_ in types):
        raise _forbidden("a reduction or scan of pointers", operation.line)
    _check_what_aborts_the_verifier(operation)
    _check_attribute([properties, operation.hints])


def _check_what_aborts_the_verifier(operation: Operation) -> None:
    """Triton takes these for granted, and ends the process where they do not hold."""
    arguments, results = operation.signature.arguments, operation.signature.results
    if operation.name in ("tt.expand_dims", "tt.reduce", "tt.scan", "tt.gather"):
        rank = max((len(type_.shape) for type_ in (*arguments, *results)), default=0)
        if operation.properties.get("axis") not in [
            Numbers((str(axis),), Type("i32")) for axis in range(rank)
        ]:
            raise malformed("an operation names an axis that its tensor lacks")
    if operation.name.startswith("tt.descriptor_") and any(
        type_.pointer for type_ in (*arguments[1:], *results)
    ):
        raise malformed("a tensor descriptor moves pointers")


def _is_tritons_own_assembly(operation: Operation) -> bool:
    known = ASSEMBLY.get(str(operation.properties.get("asm_string")))
    return (
        known is not None
        and operation.properties.get("constraints") == known.constraints
        and operation.properties.get("packed_element") == Numbers((str(known.packed),), Type("i32"))
        and elements_of(operation) == known.elements
    )


def _check_attribute(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_attribute(item)
    elif isinstance(value, Flags) and not (value.name in _FLAGS and set(value.flags) <= _FLAGS[value.name]):
        raise malformed("an operation has an unknown attribute")


def _forbidden(what: str, line: int | None) -> Fault:
    return Fault("forbidden-operation", f"The kernel uses {what}, which this grader does not allow.", line)
