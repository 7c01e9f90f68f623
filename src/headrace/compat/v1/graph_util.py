"""Edits to a GraphDef."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.graph_util": """convert_variables_to_constants extract_sub_graph
            remove_training_nodes""",
    },
)
