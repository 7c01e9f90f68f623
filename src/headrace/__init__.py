"""Headrace runs TensorFlow models and programs without TensorFlow."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__version__ = "2.22.0"  # The TensorFlow version that we match: packages test it.
__headrace_version__ = "0.1.0"

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.constants": "constant convert_to_tensor identity stop_gradient",
        "api.callbacks": "numpy_function py_function",
        "api.control_flow": "case cond switch_case while_loop",
        "api.custom_gradients": "custom_gradient grad_pass_through recompute_grad",
        "api.mapping": "foldl foldr map_fn scan vectorized_map",
        "api.module": "Module",
        "api.printing": "print",
        "api.scopes": """control_dependencies device executing_eagerly get_current_name_scope group
            init_scope inside_function name_scope no_op""",
        "structures.tensor_array": "TensorArray TensorArraySpec",
        "api.tapes": "GradientTape UnconnectedGradients",
        "base.dtypes": """DType as_dtype bfloat16 bool=bool_ complex64 complex128 double=float64
            float16 float32 float64 half=float16 int8 int16 int32 int64 qint8 qint16 qint32 quint8
            quint16 resource string uint8 uint16 uint32 uint64 variant""",
        "core.indexed_slices": "IndexedSlices IndexedSlicesSpec",
        "core.tensor": "Tensor",
        "core.tensor_shape": "TensorShape TensorSpec",
        "function.polymorphic": "function",
        "model.loading": "load",
        "state.variable": "Variable VariableAggregation VariableSynchronization",
    },
    submodules="autodiff autograph errors linalg nn nest train",
)
