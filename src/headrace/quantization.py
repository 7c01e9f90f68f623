"""Rounding floats to a few bits."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.quantization": """dequantize fake_quant_with_min_max_args fake_quant_with_min_max_vars
            fake_quant_with_min_max_vars_per_channel quantize quantize_and_dequantize_v2"""
    },
)
