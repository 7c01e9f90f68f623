"""What packages take from TensorFlow's private modules, and no public name gives."""

import functools
import os
from typing import Any, NamedTuple

import headrace as tf
from headrace._src.api import raw_ops
from headrace._src.api.out_of_scope import absent
from headrace._src.api.v1.rnn.cells import batch_shape
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.graph.tracing import SymbolicTensor

NAMES_ITS_NODES = True
v1 = tf.compat.v1
# Libraries test for it as they are imported.
PartitionedVariable = absent("PartitionedVariable")


class LocalDevice(NamedTuple):
    name: str
    device_type: str
    memory_limit: int = 1 << 28  # What TensorFlow says of any CPU.
    physical_device_desc: str = ""


def list_local_devices(session_config: Any = None) -> list[LocalDevice]:
    return [LocalDevice(each.name, each.device_type) for each in tf.config.list_logical_devices()]


def enabled() -> bool:
    """Whether the program has TF2's ways."""
    return v1.control_flow_v2_enabled()


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with tf.io.gfile.GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any) -> None:
    with tf.io.gfile.GFile(filename, "wb") as file:
        file.write(tf.compat.as_bytes(file_content))


def parse_saved_model(export_dir: Any) -> Any:
    """The SavedModel message in a folder."""
    path = os.path.join(os.fsdecode(export_dir), tf.saved_model.SAVED_MODEL_FILENAME_PB)
    if not tf.io.gfile.exists(path):
        raise OSError(f"there is no SavedModel in {export_dir}")
    return messages.SavedModel.FromString(read_file_to_string(path, binary_mode=True))


class _HasValue(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and not isinstance(instance, SymbolicTensor)


class EagerTensor(metaclass=_HasValue):
    """For `isinstance`: a tensor that has a value."""


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """The tensor, once those operations have run."""
    with tf.control_dependencies(dependencies):
        return tf.identity(output_tensor, name=name or "control_dependency")


def shape_internal(
    input: Any, name: str | None = None, optimize: bool = True, out_type: Any = tf.int32
) -> Any:
    return v1.shape(input, name, out_type)


def smart_cond(
    pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None
) -> Any:
    """As `cond`, but only one branch is built if the choice is known already."""
    if (known := tf.get_static_value(pred)) is None:
        return v1.cond(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()


def _zero_state_tensors(state_size: Any, batch_size: Any, dtype: Any) -> Any:
    return tf.nest.map_structure(lambda x: tf.zeros(batch_shape(batch_size, x), dtype), state_size)


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Any:
    """Move the variable towards the value. `zero_debias` corrects for a start at zero."""
    with v1.name_scope(name, "AssignMovingAvg"):
        rate = tf.cast(tf.convert_to_tensor(1.0 - decay, dtype_hint=variable.dtype), variable.dtype)
        if not zero_debias:
            return v1.assign_sub(variable, (variable - value) * rate)
        with v1.variable_scope(variable.name.removesuffix(":0")):
            biased = _unused_variable("biased", variable.shape, variable.dtype)
            steps = _unused_variable("local_step", [], variable.dtype)
        total = v1.assign_sub(biased, (biased - value) * rate)
        return v1.assign(variable, total / (1 - (1 - rate) ** v1.assign_add(steps, 1)))


def _unused_variable(stem: str, shape: Any, dtype: Any) -> Any:
    if tf.executing_eagerly():  # There, each call would start from zero again.
        raise ValueError("zero_debias needs a graph; pass zero_debias=False")
    scope, name, number = v1.get_variable_scope(), stem, 0
    taken = () if scope.reuse else {each.name for each in scope.global_variables()}
    while f"{scope.name}/{name}:0" in taken:
        name = f"{stem}_{(number := number + 1)}"
    return v1.get_variable(name, shape, dtype, v1.zeros_initializer(), trainable=False)


class _GeneratedOps:
    """`raw_ops` as the `gen_` modules have it: in snake case, and taking arguments by position."""

    @functools.cached_property
    def _ops(self) -> dict[str, str]:
        return {name.lower(): name for name in raw_ops.names()}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (op_name := self._ops.get(name.replace("_", ""))) is None:
            raise AttributeError(name)
        function: Any = raw_ops.find(op_name)
        # TensorFlow puts the parameters that have defaults last.
        parameters = function.__signature__.parameters.values()
        order = [x.name for x in sorted(parameters, key=lambda x: x.default is not x.empty)]

        def call(*args: Any, **kwargs: Any) -> Any:
            return function(**dict(zip(order[: len(args)], args, strict=True)), **kwargs)

        return call


generated_ops = _GeneratedOps()
