"""How each op is written in PyTorch source."""

_SAME_NAME = """
    acos acosh add asin asinh atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos
    cosh erf exp expm1 floor floor_divide fmod greater greater_equal isinf isnan less less_equal log
    log1p logical_and logical_not logical_or logical_xor matmul maximum minimum reciprocal relu
    sigmoid sin sinh sqrt tan tanh where
"""

DIRECT = {
    **{name: f"torch.{name}" for name in _SAME_NAME.split()},
    "absolute": "torch.abs",
    "clip": "torch.clamp",
    "equal": "torch.eq",
    "left_shift": "torch.bitwise_left_shift",
    "mod": "torch.remainder",
    "multiply": "torch.mul",
    "negative": "torch.neg",
    "power": "torch.pow",
    "right_shift": "torch.bitwise_right_shift",
    "rint": "torch.round",
    "subtract": "torch.sub",
}
"""Ops for which PyTorch has a function of the very same meaning."""

_IN_KERNELS = """
    arange argmax argmax_pool argmin average_pool batch_norm bitcast cast concat conv conv_transpose
    cumprod cumsum divide einsum elu expand gather gather_elements gather_nd gelu layer_norm
    leaky_relu log_softmax max_pool nonzero opaque pad random_normal random_uniform reduce_max
    reduce_mean reduce_min reduce_prod reduce_sum require reshape resize scatter_elements scatter_nd
    shape_of sign slice softmax softplus split squeeze tile top_k transpose unsqueeze
"""

KERNELS = frozenset(_IN_KERNELS.split())
"""Ops with a function of their name in `kernels`. Any other is run on NumPy arrays."""

TAKES_NUMBERS = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "gather"), 1),
    **dict.fromkeys(("equal", "less", "less_equal", "greater", "greater_equal"), 1),
    "pad": 3,
}
"""The operand that may be a Python number, where it is a constant."""
