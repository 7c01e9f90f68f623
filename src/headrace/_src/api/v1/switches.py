"""Which of TF1's ways a program has asked for. Each holds for the whole process."""

from headrace._src.core.tensor_shape import TensorShape
from headrace._src.session.graph import disable_eager_execution, enable_eager_execution


class Asked:
    control_flow = False
    references = False


def disable_v2_behavior() -> None:
    """Build graphs from now on, with TF1's dimensions, branches and variables."""
    disable_eager_execution()
    disable_v2_tensorshape()
    disable_control_flow_v2()
    disable_resource_variables()


def enable_v2_behavior() -> None:
    """Undo `disable_v2_behavior`, which works only while the default graph is empty."""
    enable_eager_execution()
    enable_v2_tensorshape()
    enable_control_flow_v2()
    enable_resource_variables()


def control_flow_v2_enabled() -> bool:
    """False after `disable_control_flow_v2`."""
    return not Asked.control_flow


def disable_control_flow_v2() -> None:
    """From now on, let `cond` unpack a list of one result. Nodes are If and While all the same."""
    Asked.control_flow = True


def enable_control_flow_v2() -> None:
    """Undo `disable_control_flow_v2`."""
    Asked.control_flow = False


def disable_v2_tensorshape() -> None:
    """From now on, give the program each dimension of a shape as an object with a `value`."""
    TensorShape._gives_objects = True


def enable_v2_tensorshape() -> None:
    """From now on, give each dimension of a shape as an int or None."""
    TensorShape._gives_objects = False


def disable_resource_variables() -> None:
    """Let a run be fed a value in the place of a new variable. It is a resource all the same."""
    Asked.references = True


def enable_resource_variables() -> None:
    """Undo `disable_resource_variables`."""
    Asked.references = False


def resource_variables_enabled() -> bool:
    """False after `disable_resource_variables`."""
    return not Asked.references
