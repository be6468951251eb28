"""A pointer in memory is a 64-bit integer. Spelling that out leaves one way to make a pointer: a cast."""

import itertools
from collections.abc import Iterator

from warpgrade_sandbox.kernels.ir.model import FunctionType, Module, Operation, Type

_DATA_OPERAND = {"tt.load": 2, "tt.store": 1}


def cast_stored_pointers(module: Module) -> None:
    """Makes loads and stores of pointers move integers, between casts that compile to nothing."""
    blocks = [block for operation in module.walk() for region in operation.regions for block in region]
    defined = [*(block.arguments for block in blocks), *(operation.results for operation in module.walk())]
    unused = itertools.count(1 + max(itertools.chain(*defined), default=0))
    for block in blocks:
        block.operations = [new for old in block.operations for new in _with_casts(old, unused)]


def _with_casts(op: Operation, unused: Iterator[int]) -> list[Operation]:
    if op.name not in _DATA_OPERAND:
        return [op]
    operations, at = [op], _DATA_OPERAND[op.name]
    arguments, results = list(op.signature.arguments), list(op.signature.results)
    if len(arguments) > at and arguments[at].pointer:
        integer, type_ = next(unused), Type("i64", arguments[at].shape)
        signature = FunctionType((arguments[at],), (type_,))
        operations.insert(
            0, Operation("tt.ptr_to_int", [integer], [op.operands[at]], signature, {}, {}, [], [], op.line)
        )
        op.operands[at], arguments[at] = integer, type_
    if len(results) == 1 and results[0].pointer:
        integer, type_ = next(unused), Type("i64", results[0].shape)
        signature = FunctionType((type_,), (results[0],))
        operations.append(
            Operation("tt.int_to_ptr", op.results, [integer], signature, {}, op.hints, [], [], op.line)
        )
        op.results, op.hints, results = [integer], {}, [type_]
    op.signature = FunctionType(tuple(arguments), tuple(results))
    return operations
