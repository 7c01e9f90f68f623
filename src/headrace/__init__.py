"""Headrace runs TensorFlow models and programs without TensorFlow."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__version__ = "2.22.0"  # The TensorFlow version that we match: packages test it.
__headrace_version__ = "0.1.0"

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.arrays.filling": "eye fill one_hot ones ones_like sequence_mask zeros zeros_like",
        "api.arrays.gathering": """boolean_mask gather gather_nd scatter_nd tensor_scatter_nd_add
            tensor_scatter_nd_max tensor_scatter_nd_min tensor_scatter_nd_sub
            tensor_scatter_nd_update unravel_index where""",
        "api.arrays.joining": """concat dynamic_partition dynamic_stitch pad parallel_stack repeat
            split stack tile unstack""",
        "api.arrays.ranges": "linspace meshgrid range",
        "api.arrays.shapes": """broadcast_dynamic_shape broadcast_static_shape broadcast_to
            ensure_shape expand_dims newaxis rank reshape shape shape_n size squeeze transpose""",
        "api.arrays.slicing": """batch_to_space extract_volume_patches
            required_space_to_batch_paddings reverse reverse_sequence roll slice
            space_to_batch=space_to_batch_nd space_to_batch_nd strided_slice""",
        "api.callbacks": "numpy_function py_function",
        "api.casts": "bitcast cast complex saturate_cast",
        "api.checks.assertions": "Assert assert_equal assert_greater assert_less",
        "api.checks.shapes": "assert_rank",
        "api.constants": """constant convert_to_tensor get_static_value guarantee_const identity
            identity_n is_symbolic_tensor is_tensor stop_gradient type_spec_from_value""",
        "api.control_flow": "case cond switch_case while_loop",
        "api.custom_gradients": "custom_gradient grad_pass_through recompute_grad",
        "api.device_spec": "DeviceSpec",
        "api.diagnostics": "get_logger",
        "api.graph_gradients": "gradients",
        "api.graphs": "import_graph_def",
        "api.hessians": "hessians",
        "api.linalg.decompositions": "eig eigvals matrix_square_root=sqrtm",
        "api.mapping": "foldl foldr map_fn scan vectorized_map",
        "api.maths.activations": "sigmoid",
        "api.maths.arithmetic": """add add_n divide maximum minimum multiply pow realdiv scalar_mul
            subtract truediv truncatediv truncatemod""",
        "api.maths.clipping": "clip_by_global_norm clip_by_norm clip_by_value",
        "api.maths.counting": "histogram_fixed_width histogram_fixed_width_bins",
        "api.maths.elementary": """abs acos acosh asin asinh atan atan2 atanh cos cosh exp floor
            negative round sign sin sinh sqrt square tan tanh""",
        "api.maths.logic": """equal greater greater_equal less less_equal logical_and logical_not
            logical_or not_equal""",
        "api.maths.reductions": """argmax argmin cumsum reduce_all reduce_any reduce_logsumexp
            reduce_max reduce_mean reduce_min reduce_prod reduce_sum""",
        "api.maths.sorting": "approx_top_k argsort searchsorted sort unique unique_with_counts",
        "api.module": "Module",
        "api.named_gradients": "RegisterGradient no_gradient",
        "api.printing": "print",
        "api.products": "einsum matmul norm tensordot",
        "api.protos": "make_ndarray make_tensor_proto",
        "api.random.initializers": """constant_initializer=Constant ones_initializer=Ones
            random_normal_initializer=RandomNormal random_uniform_initializer=RandomUniform
            zeros_initializer=Zeros""",
        "api.scopes": """control_dependencies device executing_eagerly get_current_name_scope group
            init_scope inside_function name_scope no_op""",
        "api.sets": "edit_distance",
        "api.single_ops": """conv conv2d_backprop_filter_v2 conv2d_backprop_input_v2 fftnd
            fingerprint ifftnd irfftnd ragged_fill_empty_rows ragged_fill_empty_rows_grad rfftnd
            timestamp tuple""",
        "api.strings.each": "as_string",
        "api.tapes": "GradientTape UnconnectedGradients",
        "api.v1.remainders": "AggregationMethod register_tensor_conversion_function",
        "base.dtypes": """DType as_dtype bfloat16 bool=bool_ complex128 complex64 double=float64
            float16 float32 float64 half=float16 int16 int32 int64 int8 qint16 qint32 qint8 quint16
            quint8 resource string uint16 uint32 uint64 uint8 variant""",
        "capi.plugins": "load_library load_op_library",
        "core.cancellation": "CancellationManager",
        "core.composite": "TypeSpec",
        "core.executors": "Executor",
        "core.indexed_slices": "IndexedSlices IndexedSlicesSpec",
        "core.tensor": "Tensor",
        "core.tensor_shape": "TensorShape TensorSpec",
        "devices.parallel_device": "ParallelDevice",
        "function.polymorphic": "function",
        "model.loading": "load",
        "session.graph": "Graph",
        "session.operation": "Operation",
        "state.variable": "Variable VariableAggregation VariableSynchronization",
        "structures.ragged": "RaggedTensor RaggedTensorSpec",
        "structures.sparse": "SparseTensor SparseTensorSpec",
        "structures.tensor_array": "TensorArray TensorArraySpec",
    },
    submodules="""audio autodiff autograph bitwise cluster collective compat config data debugging
        distribute dtypes errors estimator experimental extend graph_util hub image io keras linalg
        lite lookup math monitoring nest nn quantization queue ragged random raw_ops saved_model
        sets signal sparse strings summary sysconfig test train types version""",
    unlisted="""initializers=keras.initializers losses=keras.losses metrics=keras.metrics
        optimizers=keras.optimizers""",
)
