"""TensorFlow 1's API: graphs, sessions, and the old names of functions."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.device_spec": "DeviceSpec=DeviceSpecV1",
        "api.graphs": "import_graph_def placeholder placeholder_with_default",
        "api.named_gradients": "NoGradient=no_gradient NotDifferentiable=no_gradient",
        "api.random.seeds": "get_seed set_random_seed=set_seed",
        "api.v1.arrays": """arg_max arg_min batch_gather batch_to_space batch_to_space_nd cond
            constant dimension_at_index dimension_value div floor_div multinomial py_func setdiff1d
            space_to_batch sparse_to_dense string_split to_bfloat16 to_complex128 to_complex64
            to_double to_float to_int32 to_int64 where while_loop""",
        "api.v1.assigning": """assert_variables_initialized assign assign_add assign_sub count_up_to
            global_variables_initializer initialize_all_tables=tables_initializer
            initialize_all_variables=global_variables_initializer
            initialize_local_variables=local_variables_initializer
            initialize_variables=variables_initializer is_variable_initialized
            local_variables_initializer report_uninitialized_variables scatter_add scatter_div
            scatter_max scatter_min scatter_mul scatter_nd_add scatter_nd_sub scatter_nd_update
            scatter_sub scatter_update tables_initializer variables_initializer""",
        "api.v1.collecting": """GraphKeys add_to_collection add_to_collections all_variables
            get_collection get_collection_ref global_variables local_variables model_variables
            moving_average_variables trainable_variables""",
        "api.v1.creators": "variable_creator_scope",
        "api.v1.dimensions": "Dimension",
        "api.v1.feeding.queues": "FIFOQueue PaddingFIFOQueue QueueBase RandomShuffleQueue",
        "api.v1.feeding.readers": """FixedLengthRecordReader IdentityReader ReaderBase
            TFRecordReader TextLineReader WholeFileReader""",
        "api.v1.image": "extract_image_patches",
        "api.v1.initializers": """constant_initializer=Constant
            glorot_normal_initializer=GlorotNormal glorot_uniform_initializer=GlorotUniform
            ones_initializer=Ones orthogonal_initializer=Orthogonal
            random_normal_initializer=RandomNormal random_uniform_initializer=RandomUniform
            truncated_normal_initializer=TruncatedNormal
            uniform_unit_scaling_initializer=UniformUnitScaling
            variance_scaling_initializer=VarianceScaling zeros_initializer=Zeros""",
        "api.v1.programs": """Print colocate_with device executing_eagerly_outside_functions
            gradients sparse_placeholder""",
        "api.v1.remainders": """clip_by_average_norm convert_to_tensor_or_indexed_slices
            convert_to_tensor_or_sparse_tensor hessians op_scope sparse_concat sparse_matmul
            sparse_split substr variable_op_scope""",
        "api.v1.switches": """control_flow_v2_enabled disable_control_flow_v2
            disable_resource_variables disable_v2_behavior disable_v2_tensorshape
            enable_control_flow_v2 enable_resource_variables enable_v2_behavior
            enable_v2_tensorshape resource_variables_enabled""",
        "api.v1.templates": "make_template",
        "api.v1.variable_scopes": """AUTO_REUSE VariableScope get_local_variable get_variable
            get_variable_scope name_scope no_regularizer variable_scope""",
        "api.v1.variables": "Variable=VariableV1",
        "api.versions": """COMPILER_VERSION GIT_VERSION GRAPH_DEF_VERSION_MIN_CONSUMER
            GRAPH_DEF_VERSION_MIN_PRODUCER VERSION __version__=VERSION""",
        "formats.messages": """AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions
            HistogramProto LogMessage MetaGraphDef NameAttrList NodeDef OptimizerOptions RunMetadata
            RunOptions SessionLog Summary SummaryMetadata TensorInfo""",
        "graph.importer": "GRAPH_DEF_VERSION=GRAPH_VERSION",
        "session.defaults": "get_default_session",
        "session.fetching": "SparseTensorValue",
        "session.graph": """Graph disable_eager_execution enable_eager_execution get_default_graph
            reset_default_graph""",
        "session.operation": "Operation",
        "session.session": "InteractiveSession Session",
        "session.wrapping": "wrap_function",
        "state.variable": "VariableAggregation",
    },
    submodules="""app debugging distributions dtypes flags gfile graph_util image initializers io
        layers linalg logging lookup losses manip math metrics nn python_io queue ragged random
        resource_loader saved_model sets sparse spectral strings summary test train""",
    left_out="""ConditionalAccumulator PriorityQueue feature_column fixed_size_partitioner
        min_max_variable_partitioner profiler tpu variable_axis_size_partitioner""",
)
