"""Elementwise functions, reductions, scans and segments."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.maths.activations": """l2_normalize log_sigmoid log_softmax sigmoid softmax softplus
            softsign""",
        "api.maths.arithmetic": """accumulate_n add add_n divide divide_no_nan floordiv floormod
            maximum minimum mod=floormod multiply multiply_no_nan nextafter polyval pow
            reciprocal_no_nan scalar_mul squared_difference subtract truediv xdivy xlog1py xlogy""",
        "api.maths.counting": "bincount confusion_matrix",
        "api.maths.elementary": """abs acos acosh angle asin asinh atan atan2 atanh ceil conj cos
            cosh exp expm1 floor imag log log1p negative real reciprocal rint round rsqrt sign sin
            sinh sqrt square tan tanh""",
        "api.maths.logic": """equal greater greater_equal is_finite is_inf is_nan is_non_decreasing
            is_strictly_increasing less less_equal logical_and logical_not logical_or logical_xor
            not_equal""",
        "api.maths.reductions": """argmax argmin count_nonzero cumprod cumsum cumulative_logsumexp
            reduce_all reduce_any reduce_euclidean_norm reduce_logsumexp reduce_max reduce_mean
            reduce_min reduce_prod reduce_std reduce_sum reduce_variance zero_fraction""",
        "api.maths.segments": """segment_max segment_mean segment_min segment_prod segment_sum
            unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_prod
            unsorted_segment_sqrt_n unsorted_segment_sum""",
        "api.maths.sorting": "approx_max_k approx_min_k in_top_k invert_permutation top_k",
        "api.maths.special": """bessel_i0 bessel_i0e bessel_i1 bessel_i1e betainc digamma erf erfc
            erfcinv erfinv igamma igammac lbeta lgamma ndtri polygamma zeta""",
    },
    submodules="special",
)
