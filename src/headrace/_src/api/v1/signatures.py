"""The signatures that serve `Example` messages, and the way back from a signature to a tensor."""

from typing import Any

from headrace._src.api import saved_model_constants as constants
from headrace._src.api.v1.saved_models import build_signature_def, build_tensor_info
from headrace._src.base import dtypes
from headrace._src.session.graph import get_default_graph
from headrace._src.structures.sparse import SparseTensor


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Any = None, import_scope: str | None = None
) -> Any:
    """The graph's tensor, dense or sparse, that a TensorInfo names."""
    prefix = f"{import_scope}/" if import_scope else ""

    def named(name: str) -> Any:
        return (graph or get_default_graph()).get_tensor_by_name(prefix + name)

    match tensor_info.WhichOneof("encoding"):
        case "name":
            return named(tensor_info.name)
        case "coo_sparse":
            parts = (f"{part}_tensor_name" for part in ("indices", "values", "dense_shape"))
            return SparseTensor(*(named(getattr(tensor_info.coo_sparse, x)) for x in parts))
        case other:
            raise ValueError(f"the TensorInfo must name a dense or a sparse tensor, got {other}")


def _info(role: str, tensor: Any, dtype: dtypes.DType) -> Any:
    if getattr(tensor, "dtype", None) is not dtype:
        raise ValueError(f"the {role} must be a tensor of {dtype.name}, got {tensor!r:.80}")
    return build_tensor_info(tensor)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """A SignatureDef from serialised examples to numbers."""
    return build_signature_def(
        {constants.REGRESS_INPUTS: _info("examples", examples, dtypes.string)},
        {constants.REGRESS_OUTPUTS: _info("predictions", predictions, dtypes.float32)},
        constants.REGRESS_METHOD_NAME,
    )


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """A SignatureDef from serialised examples to the names of classes, their scores, or both."""
    inputs, outputs = {constants.CLASSIFY_INPUTS: _info("examples", examples, dtypes.string)}, {}
    if classes is not None:
        outputs[constants.CLASSIFY_OUTPUT_CLASSES] = _info("classes", classes, dtypes.string)
    if scores is not None or classes is None:
        outputs[constants.CLASSIFY_OUTPUT_SCORES] = _info("scores", scores, dtypes.float32)
    return build_signature_def(inputs, outputs, constants.CLASSIFY_METHOD_NAME)
