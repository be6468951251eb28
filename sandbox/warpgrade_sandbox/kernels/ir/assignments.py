"""The markers of literal IR. Each becomes a cast that changes nothing, and keeps its variable's name."""

from warpgrade_sandbox.kernels.ir.model import Module

MARKER = "="  # starts the name of a library function that is none
BREAKPOINT = "breakpoint"  # a call of it is marked as if it were a variable
_MAX_NAME_CHARS = 60


def has_markers(ir: str) -> bool:
    return f'symbol = "{MARKER}' in ir


def read_markers(module: Module) -> None:
    for op in module.walk():
        symbol, types = op.properties.get("symbol"), op.signature
        is_marker = op.name == "tt.extern_elementwise" and str(symbol).startswith(MARKER)
        if is_marker and len(types.results) == 1 and types.arguments == types.results:
            op.name, op.properties = "tt.bitcast", {}
            op.variable = str(symbol).removeprefix(MARKER)[:_MAX_NAME_CHARS]
