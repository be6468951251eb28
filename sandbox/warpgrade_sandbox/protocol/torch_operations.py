"""Each torch operation that replay can run, by its ATen name, with its class.

An in-place or `out=` form counts as the plain one. `copy` stands for `clone`, `contiguous`, `copy_` and
a cast, and `fill` for `zeros`, `full`, `zero_` and their kin.
"""

from collections.abc import Collection
from typing import Literal, get_args

OperationClass = Literal["fill", "move", "pointwise", "reduce", "matmul", "layers"]
CLASSES: tuple[OperationClass, ...] = get_args(OperationClass)

_NAMES: dict[OperationClass, str] = {
    "fill": "fill normal uniform arange linspace logspace eye randint randperm tril_indices triu_indices",
    "move": """copy cat stack flip roll repeat slice_scatter select_scatter slice_backward select_backward
        reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d pixel_shuffle pixel_unshuffle
        index index_select index_put index_copy gather scatter take embedding
        diag_embed im2col""",
    "pointwise": """add sub rsub mul div floor_divide remainder fmod neg abs sign sgn reciprocal pow sqrt rsqrt
        exp exp2 expm1 log log2 log10 log1p logaddexp xlogy sin cos tan asin acos atan atan2 sinh cosh tanh
        asinh acosh atanh erf erfc erfinv lgamma floor ceil round trunc frac copysign hypot lerp addcmul addcdiv
        maximum minimum fmax fmin clamp clamp_min clamp_max nan_to_num where masked_fill index_fill tril triu
        eq ne lt le gt ge isnan isinf isneginf isposinf signbit logical_and logical_or logical_xor logical_not
        bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift
        __lshift__ __rshift__
        relu leaky_relu elu celu gelu silu mish sigmoid logit softplus threshold hardtanh hardsigmoid hardswish
        hardshrink softshrink glu log_sigmoid
        threshold_backward sigmoid_backward tanh_backward gelu_backward""",
    "reduce": """sum nansum mean prod amax amin aminmax max min argmax argmin all any count_nonzero var std
        var_mean std_mean logsumexp linalg_vector_norm cumsum cumprod cummax cummin logcumsumexp sort topk
        index_add scatter_add scatter_reduce norm median trace col2im""",
    "matmul": "mm bmm mv dot addmm addmv addbmm baddbmm addr",
    "layers": """_softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data
        native_layer_norm native_group_norm convolution avg_pool2d avg_pool3d max_pool2d_with_indices
        max_pool3d_with_indices _adaptive_avg_pool2d _adaptive_avg_pool3d nll_loss_forward
        adaptive_max_pool2d adaptive_max_pool3d mse_loss smooth_l1_loss huber_loss batch_norm
        scaled_dot_product_attention binary_cross_entropy_with_logits upsample_nearest2d upsample_bilinear2d""",
}
CLASS_OF: dict[str, OperationClass] = {name: kind for kind, names in _NAMES.items() for name in names.split()}


def plain_name(operation: str) -> str:
    """As an author writes it: `softmax` for `_softmax`."""
    return operation.strip("_").removeprefix("native_")


ALLOWABLE = frozenset({*CLASSES, *map(plain_name, CLASS_OF)})


def is_allowed(operation: str, kind: OperationClass | None, allowed: Collection[str]) -> bool:
    return kind is not None and (kind == "fill" or kind in allowed or plain_name(operation) in allowed)
