"""The paths below `tensorflow` that are no part of its API, but that packages import.

A key is one or more modules. Its entries are:

    name=target   one name
    *target       all the names of a module; the earlier entry wins
    =target       the module is that very one
    ?             any other name can be mentioned, and fails when it is called

A target is a public path, with `v1` for `compat.v1`, or `module:name` below `headrace._src`.
In TensorFlow's private modules, the plain name of a function is nearly always TF1's.
"""


def _each(home: str, names: str) -> str:
    return " ".join(f"{name}={home}{name}" for name in names.split())


def _v1(names: str) -> str:
    return _each("v1.", names)


def _train(names: str) -> str:
    return _each("v1.train.", names)


def _messages(names: str) -> str:
    return _each("formats.messages:", names)


def _helpers(names: str) -> str:
    return _each("alias.helpers:", names)


def _graph_tools(names: str) -> str:
    return _each("alias.graph_tools:", names)


def _introspection(names: str) -> str:
    return _each("alias.introspection:", names)


def _contrib(module: str, names: str) -> str:
    return _each(f"alias.contrib.{module}:", names)


_TRACKABLES = _each("core.trackable:", "AutoTrackable Trackable TrackableResource")
_INITIALIZERS = _each(
    "api.v1.initializers:",
    """Constant GlorotNormal GlorotUniform Identity Initializer Ones Orthogonal RandomNormal
    RandomUniform TruncatedNormal VarianceScaling Zeros""",
)
_CELLS = "*v1.nn.rnn_cell"
_RNN = _each("v1.nn.", "bidirectional_dynamic_rnn dynamic_rnn static_bidirectional_rnn static_rnn")

TABLE = {
    # Names at the top level for parts of Keras, and what only an Estimator uses.
    "initializers": "=keras.initializers",
    "losses": "=keras.losses",
    "metrics": "=keras.metrics",
    "optimizers": "=keras.optimizers",
    "feature_column examples profiler tpu": "?",
    "python.keras": "=keras",
    "python.data": "=data",
    "python.distribute": "=distribute",
    "python.estimator": "=estimator",
    """python.debug python.feature_column python.profiler python.tools python.tpu tools
    python.compiler python.client.timeline python.ops.partitioned_variables
    python.training.evaluation python.framework.common_shapes
    python.training.sync_replicas_optimizer
    python.ops.weights_broadcast_ops python.ops.control_flow_util python.framework.function
    python.framework.meta_graph python.framework.test_util
    python.ops.resources""": "?",
    # Messages.
    "core.example.example_pb2": _messages("Example SequenceExample"),
    "core.example.feature_pb2": _messages(
        "BytesList Feature FeatureList FeatureLists Features FloatList Int64List"
    ),
    "core.framework.attr_value_pb2": _messages("AttrValue NameAttrList"),
    "core.framework.function_pb2": _messages("FunctionDef FunctionDefLibrary GradientDef"),
    "core.framework.graph_pb2": _messages("GraphDef"),
    "core.framework.node_def_pb2": _messages("NodeDef"),
    "core.framework.op_def_pb2": _messages("OpDef OpDeprecation OpList"),
    "core.framework.resource_handle_pb2": _messages("ResourceHandleProto"),
    "core.framework.step_stats_pb2": _messages("DeviceStepStats NodeExecStats StepStats"),
    "core.framework.summary_pb2": _v1("HistogramProto Summary SummaryMetadata"),
    "core.framework.tensor_pb2": _messages("TensorProto VariantTensorDataProto"),
    "core.framework.tensor_shape_pb2": _messages("TensorShapeProto"),
    "core.framework.types_pb2": "*alias.enums:data_types",
    "core.framework.variable_pb2": _messages("SaveSliceInfoDef VariableDef"),
    "core.framework.versions_pb2": _messages("VersionDef"),
    "core.protobuf.cluster_pb2": _messages("ClusterDef JobDef"),
    "core.protobuf.config_pb2": _messages(
        "ConfigProto GPUOptions GraphOptions OptimizerOptions RunMetadata RunOptions"
    ),
    "core.protobuf.meta_graph_pb2": _messages(
        "AssetFileDef CollectionDef MetaGraphDef SignatureDef TensorInfo"
    ),
    "core.protobuf.rewriter_config_pb2": _messages("AutoParallelOptions RewriterConfig"),
    "core.protobuf.saved_model_pb2": _messages("SavedModel"),
    "core.protobuf.saved_object_graph_pb2": _messages("SavedObject SavedObjectGraph"),
    "core.protobuf.saver_pb2": _messages("SaverDef"),
    "core.protobuf.struct_pb2": _messages("StructuredValue TensorSpecProto"),
    "core.protobuf.trackable_object_graph_pb2": _messages("TrackableObjectGraph"),
    "core.util.event_pb2": _v1("Event LogMessage SessionLog"),
    "python.training.checkpoint_state_pb2": _messages("CheckpointState"),
    # The platform.
    "python.autograph.impl.api": "do_not_convert=autograph.experimental.do_not_convert",
    "python.client.device_lib": _helpers("list_local_devices"),
    "python.client.session": _v1("InteractiveSession Session") + " BaseSession=v1.Session",
    "python.compat.v2_compat": _v1("disable_v2_behavior enable_v2_behavior"),
    "python.eager.backprop": "GradientTape=GradientTape",
    "python.eager.context": "executing_eagerly=executing_eagerly in_eager_mode=executing_eagerly",
    "python.eager.def_function": "function=function Function=types.experimental.GenericFunction",
    "python.eager.function": "ConcreteFunction=types.experimental.ConcreteFunction",
    "python.eager.wrap_function": _v1("wrap_function"),
    "python.lib.io.file_io": """FileIO=io.gfile.GFile copy=v1.gfile.Copy create_dir=v1.gfile.MkDir
        delete_file=v1.gfile.Remove delete_recursively=v1.gfile.DeleteRecursively
        file_exists=v1.gfile.Exists get_matching_files=v1.gfile.Glob
        is_directory=v1.gfile.IsDirectory list_directory=v1.gfile.ListDirectory
        recursive_create_dir=v1.gfile.MakeDirs rename=v1.gfile.Rename stat=v1.gfile.Stat
        walk=v1.gfile.Walk """
    + _helpers("read_file_to_string write_string_to_file"),
    "python.lib.io.python_io python.lib.io.tf_record": "=v1.python_io",
    "python.platform.app": "=v1.app",
    "python.platform.flags": "=v1.flags",
    "python.platform.gfile": "=v1.gfile",
    "python.platform.resource_loader": "=v1.resource_loader",
    "python.platform.test python.platform.googletest": "=v1.test",
    "python.platform.tf_logging": "*v1.logging get_logger=get_logger",
    "python.pywrap_tensorflow python.training.py_checkpoint_reader": _train("NewCheckpointReader"),
    "python.summary.summary": "=v1.summary",
    "python.summary.summary_iterator": _train("summary_iterator"),
    "python.summary.writer.writer": "FileWriter=v1.summary.FileWriter",
    "python.tools.freeze_graph": _graph_tools("freeze_graph freeze_graph_with_def_protos"),
    "python.tools.inspect_checkpoint": _graph_tools("print_tensors_in_checkpoint_file"),
    "python.tools.optimize_for_inference_lib": _graph_tools("optimize_for_inference"),
    "python.tools.strip_unused_lib": _graph_tools("strip_unused"),
    "python.tf2": _helpers("enabled"),
    "python.util.compat": "*compat",
    "python.util.deprecation": _introspection(
        """deprecated deprecated_arg_values deprecated_args deprecated_argument_lookup
        deprecated_endpoints silence"""
    ),
    "python.util.module_wrapper python.util.deprecation_wrapper": "",  # Packages set a flag there.
    "python.util.nest contrib.framework.nest": "*nest is_sequence=nest.is_nested",
    "python.util.all_util": _introspection("make_all remove_undocumented"),
    "python.util.tf_contextlib": _introspection("contextmanager"),
    "python.util.tf_decorator": _introspection("make_decorator"),
    "python.util.tf_export": _introspection("keras_export tf_export"),
    "python.util.tf_inspect": _introspection("getargspec") + " *alias.introspection:inspect",
    # The framework.
    "python.framework.constant_op": "constant=constant",
    "python.framework.convert_to_constants": _graph_tools("convert_variables_to_constants_v2"),
    "python.framework.device python.framework.device_spec": """DeviceSpec=DeviceSpec
        DeviceSpecV1=v1.DeviceSpec DeviceSpecV2=DeviceSpec""",
    "python.framework.dtypes": "*dtypes",
    "python.framework.errors python.framework.errors_impl": "=errors",
    "python.framework.graph_io": _train("write_graph"),
    "python.framework.graph_util python.framework.graph_util_impl": "=v1.graph_util",
    "python.framework.importer": _v1("import_graph_def"),
    "python.framework.indexed_slices": _v1("IndexedSlices IndexedSlicesSpec"),
    "python.framework.load_library": _v1("load_op_library"),
    "python.framework.ops": """*v1 EagerTensor=alias.helpers:EagerTensor
        convert_to_tensor_v2=convert_to_tensor name_scope_v2=name_scope
        SymbolicTensor=graph.tracing:SymbolicTensor get_name_scope=get_current_name_scope""",
    "python.framework.random_seed": _v1("get_seed set_random_seed") + " set_seed=random.set_seed",
    "python.framework.smart_cond": _helpers("smart_cond"),
    "python.framework.sparse_tensor": _v1("SparseTensor SparseTensorSpec SparseTensorValue"),
    "python.framework.tensor python.framework.tensor_spec": _v1("Tensor TensorSpec"),
    "python.framework.tensor_shape": _v1("Dimension TensorShape dimension_at_index dimension_value")
    + " as_shape=TensorShape",
    "python.framework.tensor_util": """MakeNdarray=make_ndarray constant_value=get_static_value
        is_tensor=is_tensor is_tf_type=is_tensor make_tensor_proto=make_tensor_proto""",
    "python.framework.versions": "*version __version__=version.VERSION",
    "python.module.module": "Module=Module",
    """python.trackable.autotrackable python.trackable.base python.trackable.resource
    __internal__.tracking
    python.training.tracking.autotrackable python.training.tracking.base
    python.training.tracking.tracking""": f"{_TRACKABLES} Asset=saved_model.Asset",
    "python.training.checkpointable.base python.training.checkpointable.tracking": f"""{_TRACKABLES}
        AutoCheckpointable=core.trackable:AutoTrackable Checkpointable=core.trackable:AutoTrackable
        CheckpointableBase=core.trackable:Trackable""",
    "python.checkpoint.checkpoint python.training.tracking.util": "Checkpoint=train.Checkpoint",
    # Ops.
    """python.ops.array_ops python.ops.array_ops_stack python.ops.check_ops python.ops.clip_ops
    python.ops.confusion_matrix python.ops.control_flow_ops python.ops.custom_gradient
    python.ops.data_flow_ops python.ops.functional_ops python.ops.gradients
    python.ops.gradients_impl python.ops.histogram_ops python.ops.init_ops python.ops.io_ops
    python.ops.linalg_ops python.ops.logging_ops python.ops.lookup_ops python.ops.map_fn
    python.ops.math_ops python.ops.parsing_ops python.ops.random_ops python.ops.script_ops
    python.ops.sort_ops python.ops.sparse_ops python.ops.special_math_ops python.ops.standard_ops
    python.ops.state_ops python.ops.string_ops python.ops.template python.ops.tensor_array_ops
    python.ops.variable_scope python.ops.variables""": "*v1",
    "python.ops.array_ops": "gather_v2=gather shape_v2=shape where_v2=where "
    + _helpers("shape_internal"),
    "python.ops.control_flow_ops": _helpers("with_dependencies"),
    "python.ops.init_ops": _INITIALIZERS,
    "python.ops.lookup_ops": "*v1.lookup",
    "python.ops.math_ops": "*v1.math",
    "python.ops.nn python.ops.nn_ops": "avg_pool2d=nn.avg_pool2d",
    "python.ops.string_ops": """string_to_hash_bucket=strings.to_hash_bucket
        string_to_number=strings.to_number""",
    "python.ops.variables": "RefVariable=Variable VariableV1=v1.Variable "
    + _helpers("PartitionedVariable"),
    "python.ops.resource_variable_ops": """BaseResourceVariable=Variable ResourceVariable=Variable
        Variable=Variable""",
    "python.ops.variable_scope": "variable=v1.Variable",
    "python.ops.embedding_ops python.ops.nn python.ops.nn_impl python.ops.nn_ops": "*v1.nn",
    """python.ops.distributions python.ops.distributions.bernoulli python.ops.distributions.beta
    python.ops.distributions.categorical python.ops.distributions.kullback_leibler
    python.ops.distributions.normal python.ops.distributions.uniform
    contrib.distributions""": "*v1.distributions ?",
    "python.ops.op_selector contrib.graph_editor": _graph_tools("get_backward_walk_ops"),
    "python.ops.image_ops python.ops.image_ops_impl": "*v1.image",
    "python.ops.losses.losses python.ops.losses.losses_impl": "=v1.losses",
    "python.ops.metrics python.ops.metrics_impl": "=v1.metrics",
    "python.ops.ragged.ragged_tensor": "RaggedTensor=RaggedTensor",
    "python.ops.rnn": f"{_RNN} raw_rnn=v1.nn.raw_rnn rnn_cell_impl=v1.nn.rnn_cell "
    "_transpose_batch_time=api.v1.rnn.sequences:_swapped",
    "python.ops.rnn_cell python.ops.rnn_cell_impl": f"{_CELLS} " + _helpers("_zero_state_tensors"),
    """python.ops.gen_array_ops python.ops.gen_audio_ops python.ops.gen_image_ops
    python.ops.gen_io_ops python.ops.gen_linalg_ops python.ops.gen_math_ops python.ops.gen_nn_ops
    python.ops.gen_state_ops python.ops.gen_string_ops
    contrib.framework.python.ops.audio_ops""": "*alias.helpers:generated_ops",
    """python.layers.base python.layers.convolutional python.layers.core python.layers.layers
    python.layers.normalization python.layers.pooling""": "*v1.layers",
    "python.layers.convolutional": """Convolution1D=v1.layers.Conv1D Convolution2D=v1.layers.Conv2D
        Convolution3D=v1.layers.Conv3D Convolution2DTranspose=v1.layers.Conv2DTranspose
        Convolution3DTranspose=v1.layers.Conv3DTranspose
        SeparableConvolution2D=v1.layers.SeparableConv2D""",
    # SavedModels.
    "python.saved_model.builder python.saved_model.builder_impl": "=v1.saved_model.builder",
    "python.saved_model.constants": "=v1.saved_model.constants",
    "python.saved_model.load": "load=saved_model.load",
    "python.saved_model.loader python.saved_model.loader_impl": "*v1.saved_model.loader "
    + _helpers("parse_saved_model"),
    "python.saved_model.save": "save=saved_model.save",
    "python.saved_model.signature_constants": "=v1.saved_model.signature_constants",
    """python.saved_model.signature_def_utils
    python.saved_model.signature_def_utils_impl""": "=v1.saved_model.signature_def_utils",
    "python.saved_model.simple_save": "simple_save=v1.saved_model.simple_save",
    "python.saved_model.tag_constants": "=v1.saved_model.tag_constants",
    "python.saved_model.utils python.saved_model.utils_impl": "=v1.saved_model.utils",
    # Training.
    """python.training.basic_session_run_hooks python.training.monitored_session
    python.training.session_run_hook""": "*v1.train ?",
    """python.training.adadelta python.training.adagrad python.training.adam
    python.training.checkpoint_management python.training.checkpoint_utils
    python.training.coordinator python.training.device_setter python.training.ftrl
    python.training.gradient_descent python.training.input python.training.queue_runner
    python.training.queue_runner_impl python.training.supervisor
    python.training.learning_rate_decay python.training.momentum python.training.moving_averages
    python.training.optimizer python.training.rmsprop python.training.saver
    python.training.training python.training.training_util""": "*v1.train",
    "python.training.moving_averages": _helpers("assign_moving_average"),
    # TF1's contrib, which only an alias at 1.x has. Each other name in it fails when it is called.
    "contrib.crf": _contrib(
        "crf", "crf_decode crf_log_likelihood crf_log_norm crf_sequence_score viterbi_decode"
    ),
    "contrib.lookup": _contrib(
        "lookup",
        """HashTable index_table_from_file index_table_from_tensor index_to_string_table_from_file
        index_to_string_table_from_tensor""",
    )
    + " *v1.lookup",
    "contrib.distributions": _each("api.v1.distributions.continuous:", "MultivariateNormalDiag"),
    "contrib.eager": _v1("enable_eager_execution executing_eagerly") + " Variable=Variable",
    "contrib.framework contrib.slim": _contrib("scopes", "add_arg_scope arg_scope")
    + " "
    + _train("get_global_step get_or_create_global_step list_variables load_variable"),
    "contrib.framework contrib.framework.python.ops.variables contrib.slim": _contrib(
        "variables",
        """assign_from_checkpoint_fn get_model_variables get_trainable_variables get_variables
        get_variables_by_name get_variables_to_restore model_variable variable""",
    ),
    "contrib.framework.python.ops": _contrib("scopes", "add_arg_scope arg_scope"),
    """contrib.layers contrib.layers.python.layers contrib.layers.python.layers.layers
    contrib.slim""": "*alias.contrib.layers:exported *alias.contrib.small_layers:exported",
    "contrib.layers.utils contrib.layers.python.layers.utils contrib.slim.utils": _contrib(
        "small_layers", "collect_named_outputs convert_collection_to_dict last_dimension"
    ),
    "contrib.layers.python.layers.initializers contrib.slim.initializers": _contrib(
        "layers", "variance_scaling_initializer xavier_initializer"
    ),
    "contrib.training": _contrib("settings", "HParams"),
    "contrib.rnn": f"{_CELLS} {_RNN} "
    + _contrib("rnn", "LSTMBlockCell stack_bidirectional_dynamic_rnn")
    + " "
    + _contrib("cells", "LSTMBlockFusedCell LayerNormBasicLSTMCell OutputProjectionWrapper"),
    "contrib.cudnn_rnn": _contrib("cells", "CudnnCompatibleLSTMCell"),
    "contrib.seq2seq": _contrib("sequences", "sequence_loss"),
    "contrib.legacy_seq2seq": _contrib("sequences", "rnn_decoder sequence_loss_by_example"),
    "contrib.rnn.python.ops.core_rnn": _RNN,
    "contrib.rnn.python.ops.core_rnn_cell": _CELLS,
    "contrib.predictor": _contrib("predictor", "from_saved_model"),
    "contrib.signal": "=signal",
    "contrib.util": "constant_value=get_static_value " + _v1("make_ndarray make_tensor_proto"),
}

# The modules that these classes claim under the alias. Pickle looks for a class there.
HOMES = {
    "core.tensor:Tensor": "python.framework.ops",
    "graph.tracing:SymbolicTensor": "python.framework.ops",
    "session.operation:GraphTensor": "python.framework.ops",
    "state.variable:Variable": "python.ops.resource_variable_ops",
}
