"""A SavedModel as a function from a dict of arrays to another."""

from collections.abc import Mapping
from typing import Any

import headrace.compat.v1 as tf


class Predictor:
    def __init__(self, session: Any, signature: Any) -> None:
        self.session, self.graph = session, session.graph
        self.feed_tensors, self.fetch_tensors = (
            {key: tf.saved_model.get_tensor_from_tensor_info(x, self.graph) for key, x in side}
            for side in (signature.inputs.items(), signature.outputs.items())
        )

    def __call__(self, input_dict: Mapping[str, Any]) -> Any:
        if unknown := input_dict.keys() - self.feed_tensors.keys():
            raise ValueError(
                f"there is no input {min(unknown)!r}, only {sorted(self.feed_tensors)}"
            )
        feeds = {self.feed_tensors[key]: x for key, x in input_dict.items() if x is not None}
        return self.session.run(self.fetch_tensors, feeds)


def from_saved_model(
    export_dir: Any,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    *,
    tags: str | None = None,
    graph: Any = None,
    config: Any = None,
) -> Predictor:
    """Load one signature. `tags` has commas between them."""
    session = tf.Session(graph=graph or tf.Graph(), config=config)
    wanted = [each.strip() for each in (tags or tf.saved_model.SERVING).split(",")]
    stored = tf.saved_model.load(session, wanted, export_dir).signature_def
    key = signature_def_key or tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if signature_def is None and key not in stored:
        raise ValueError(f"the model has no signature {key!r}, only {sorted(stored)}")
    return Predictor(session, signature_def or stored[key])
