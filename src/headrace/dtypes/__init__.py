"""Element types, and casts between them."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.casts": "QUANTIZED_DTYPES cast complex saturate_cast",
        "base.dtypes": """DType as_dtype bfloat16 bool=bool_ complex128 complex64 double=float64
            float16 float32 float64 half=float16 int16 int32 int64 int8 qint16 qint32 qint8 quint16
            quint8 resource string uint16 uint32 uint64 uint8 variant""",
    },
    submodules="experimental",
)
