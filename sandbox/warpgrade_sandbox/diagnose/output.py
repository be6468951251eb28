"""Describes how an output differs from the expected one."""

import torch

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.replay import Mismatch, Overview

_MAX_RANGES = 3
_MAP_ROWS, _MAP_COLUMNS = 12, 48
_BLOCK_ROWS, _BLOCK_COLUMNS = 24, 64


class WrongOutput(Fault):
    def __init__(
        self,
        name: str,
        actual: torch.Tensor,
        expected: torch.Tensor,
        wrong: torch.Tensor,
        unwritten: torch.Tensor,
        inputs: str,
    ) -> None:
        self._name, self._wrong, self.unwritten = name, wrong, wrong & unwritten
        if self.unwritten.any():
            code, shown = "unwritten-output", self.unwritten
        elif (not_finite := wrong & ~actual.isfinite()).any():
            code, shown = "non-finite-output", not_finite
        else:
            code, shown = "wrong-values", wrong
        first = shown.reshape(-1).byte().argmax()
        self._index = tuple(int(axis) for axis in _unravel(int(first), shown.shape))
        self._actual = "never written" if code == "unwritten-output" else f"{actual[self._index].item():.7g}"
        self._expected = f"{expected[self._index].item():.7g}"
        if code == "unwritten-output":
            message = f"The kernel never writes {_region(self.unwritten)} the output `{name}`."
        else:
            message = (
                f"On {inputs}, `{name}{list(self._index)}` is {self._actual} and should be {self._expected}; "
                f"{int(wrong.count_nonzero()):,} of {wrong.numel():,} values are wrong."
            )
        super().__init__(code, message)

    def mismatch(self) -> Mismatch:
        wrong, unwritten = (_cells(flags) for flags in (self._wrong & ~self.unwritten, self.unwritten))
        picture = [
            "".join(
                "x" if is_wrong else "_" if is_unwritten else "."
                for is_wrong, is_unwritten in zip(*rows, strict=True)
            )
            for rows in zip(wrong, unwritten, strict=True)
        ]
        return Mismatch(
            tensor=self._name,
            index=list(self._index),
            actual=self._actual,
            expected=self._expected,
            map=picture,
            overview=overview_of(self._wrong & ~self.unwritten, self.unwritten),
        )


def overview_of(wrong: torch.Tensor, unwritten: torch.Tensor) -> Overview:
    columns = wrong.shape[-1] if wrong.dim() else 1
    rows = wrong.numel() // columns
    height, width = -(-rows // _BLOCK_ROWS), -(-columns // _BLOCK_COLUMNS)
    sizes = torch.outer(_block_sizes(rows, height), _block_sizes(columns, width))

    def tenths(flags: torch.Tensor) -> list[str]:
        bands = torch.stack([band.sum(0) for band in flags.reshape(rows, columns).split(height)]).cpu()
        counts = torch.stack([part.sum(1) for part in bands.split(width, dim=1)], dim=1)
        shares = (10 * counts / sizes).round().clamp(1, 9).long() * (counts > 0)
        return [
            "".join(f"{share:x}" for share in row) for row in shares.masked_fill(counts == sizes, 10).tolist()
        ]

    return Overview(
        shape=list(wrong.shape),
        block=[height, width],
        wrong=int(wrong.count_nonzero()),
        unwritten=int(unwritten.count_nonzero()),
        wrong_tenths=tenths(wrong),
        unwritten_tenths=tenths(unwritten),
    )


def _block_sizes(whole: int, each: int) -> torch.Tensor:
    return torch.tensor([min(each, whole - start) for start in range(0, whole, each)])


def _unravel(position: int, shape: torch.Size) -> list[int]:
    index = []
    for size in reversed(shape):
        position, place = divmod(position, size)
        index.append(place)
    return index[::-1]


def _cells(flags: torch.Tensor) -> list[list[bool]]:
    """The flags as a small grid, in which a cell is set if any of its elements is."""
    table = flags.reshape(-1, flags.shape[-1] if flags.dim() else 1)
    bands = [band.any(0) for band in table.tensor_split(min(_MAP_ROWS, len(table)))]
    parts = torch.stack(bands).cpu().tensor_split(min(_MAP_COLUMNS, table.shape[1]), dim=1)
    return torch.stack([part.any(1) for part in parts], dim=1).tolist()


def written_prefix(unwritten: torch.Tensor, axis: int) -> int | None:
    """If exactly the slices from some index on along this axis are unwritten, that index."""
    slices = unwritten.movedim(axis, 0).reshape(unwritten.shape[axis], -1)
    count = int((~slices.any(1)).sum())
    return count if 0 < count < len(slices) and bool(slices[count:].all()) else None


def _region(cells: torch.Tensor) -> str:
    if cells.all():
        return "any of"
    if cells.dim() == 1:
        return _ranges("element", cells)
    if cells.dim() == 2:
        for noun, axis in (("row", 1), ("column", 0)):
            if torch.equal(cells.any(axis), cells.all(axis)):
                return _ranges(noun, cells.all(axis))
    return f"{int(cells.sum()):,} of the {cells.numel():,} elements of"


def _ranges(noun: str, flags: torch.Tensor) -> str:
    edge = flags.new_zeros(1)
    changes = torch.diff(flags, prepend=edge, append=edge).nonzero().view(-1, 2)
    ranges = [f"{a}" if b == a + 1 else f"{a} to {b - 1}" for a, b in changes[:_MAX_RANGES].tolist()]
    listed = ", ".join(ranges) + (" and more" if len(changes) > _MAX_RANGES else "")
    if flags.sum() == 1:
        return f"{noun} {listed}{', the last,' if flags[-1] else ''} of"
    return f"{noun}s {listed} of"
