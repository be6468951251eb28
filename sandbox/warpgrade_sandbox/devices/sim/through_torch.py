"""What torch does many times faster than NumPy. The results have NumPy's bits.

The two differ in which NaN or which zero they give, and poison is told by a NaN's bits. So NumPy does those again.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from_numpy = torch.from_numpy  # capture replaces torch's own
_FEW_LANES = 2048  # for these, the call costs more than it saves
_HALF_AND_SINGLE = {np.dtype(np.float16), np.dtype(np.float32)}
_SHORT_ROW, _LONG_ROW, _FEW_ROWS = 16, 128, 256
_EXTREMES = {np.fmax: torch.amax, np.maximum: torch.amax, np.fmin: torch.amin, np.minimum: torch.amin}


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """In capture, torch's steps are watched, and these are none of the student's."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


def _tensor(array: NDArray[Any]) -> torch.Tensor:
    return from_numpy(array if array.flags.writeable and min(array.strides) >= 0 else array.copy())


def converted(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `astype` without a needless copy. NumPy converts float16 in software."""
    if array.size <= _FEW_LANES or {array.dtype, dtype} != _HALF_AND_SINGLE:
        return array.astype(dtype, copy=False)
    result = np.empty_like(array, dtype)
    with unwatched():
        from_numpy(result).copy_(_tensor(array))
    singles = array if array.itemsize == 4 else result
    return array.astype(dtype) if np.isnan(singles.max()) else result


def reduced(ufunc: np.ufunc, array: NDArray[Any], axis: int) -> NDArray[Any]:
    """As `ufunc.reduce`. NumPy pays dearly for each row's maximum or minimum, however short the row."""
    row = array.shape[axis]
    if array.size > _FEW_ROWS * row and axis == array.ndim - 1 and row <= _LONG_ROW and ufunc in _EXTREMES:
        result: NDArray[Any]
        if row <= _SHORT_ROW:
            result = ufunc.reduce(np.moveaxis(array, axis, 0).copy(), 0)
        else:
            with unwatched():
                result = _EXTREMES[ufunc](_tensor(array), axis).numpy()
        if np.abs(result).min() > 0:
            return result
    return np.asarray(ufunc.reduce(array, axis))
