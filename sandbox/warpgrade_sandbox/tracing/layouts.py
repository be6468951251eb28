"""Whether a view can stand for one of the problem's tensors."""

import math
from typing import get_args

from warpgrade_sandbox.protocol.task import ITEM_BYTES, DType, Layout, TorchType, dense_strides
from warpgrade_sandbox.protocol.trace import View


def is_float(dtype: TorchType) -> bool:
    return "float" in dtype


def can_stand_for(view: TorchType, wanted: TorchType, is_input: bool) -> bool:
    """An input must lose nothing in it. An output that does meets the tolerance."""
    if view not in get_args(DType) or is_float(view) != is_float(wanted):
        return False
    if view.startswith("float8"):
        return view == wanted
    return not is_input or view == wanted or ITEM_BYTES[view] > ITEM_BYTES[wanted]


def fit(view: View, shape: tuple[int, ...]) -> View | None:
    """The view seen at `shape`: as it is, unflattened, with its rows regrouped, or its first corner."""
    sizes = [(size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size != 1]
    if [size for size, _ in sizes] == [size for size in shape if size != 1]:
        given = iter(stride for _, stride in sizes)
        strides = tuple(1 if size == 1 else next(given) for size in shape)
    elif len(sizes) == 1 and view.elements == (dense := dense_strides((1, *shape)))[0]:
        strides = tuple(sizes[0][1] * stride for stride in dense[1:])
    elif view.elements == math.prod(shape) and view.shape[-1:] == shape[-1:] and _is_dense(view):
        strides = dense_strides(shape)
    elif len(view.shape) == len(shape) and all(
        have >= need for have, need in zip(view.shape, shape, strict=True)
    ):
        strides = view.strides
    else:
        return None
    if max(strides, default=0) >= 1 << 48:
        return None
    return View(buffer=view.buffer, dtype=view.dtype, shape=shape, strides=strides, offset=view.offset)


def _is_dense(view: Layout) -> bool:
    axes = zip(view.shape, view.strides, dense_strides(view.shape), strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in axes)


def is_gapless(layout: Layout) -> bool:
    return layout.end_bytes - layout.start_bytes == layout.nbytes and not overlaps_itself(layout)


def overlaps_itself(layout: Layout) -> bool:
    reach = 0
    for stride, size in sorted(zip(layout.strides, layout.shape, strict=True)):
        if size > 1:
            if stride <= reach:
                return True
            reach += stride * (size - 1)
    return False
