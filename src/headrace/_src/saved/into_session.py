"""A SavedModel's graph and state in a session, as TensorFlow's runtime loads them."""

import os
from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import InvalidArgumentError, not_found
from headrace._src.core.context import box
from headrace._src.graph.importer import source_name, tensor_key
from headrace._src.saved.remote import GRAPH_FILES, graph_file_in
from headrace._src.saved.stored import StoredModel
from headrace._src.session.editing import output_of
from headrace._src.session.importing import import_nodes
from headrace._src.session.session import Session
from headrace._src.session.steps import Step


def load_into(session: Session, folder: str, tags: Sequence[str], timeout_ms: int) -> Any:
    """The MetaGraphDef with these tags. Its nodes have the program's own rights to files."""
    if graph_file_in(folder) is None:
        raise not_found(f"there is no SavedModel in {folder}: it has no {GRAPH_FILES[0]}")
    try:
        stored = StoredModel(folder, list(tags))
    except InvalidArgumentError as error:
        raise not_found(error.message) from None
    meta = stored.meta
    operations = import_nodes(session.graph, meta.graph_def).operations

    def run(target: str, paths: dict[str, str]) -> None:
        keys = list(map(tensor_key, paths))
        feeds = [output_of(operations[name], index) for name, index in keys]
        step = Step(session, feeds, [], [operations[source_name(target)]])
        step([box(os.fsencode(path)) for path in paths.values()], timeout_ms)

    if meta.saver_def.restore_op_name and stored.checkpoint:
        paths = stored.assets | {meta.saver_def.filename_tensor_name: stored.checkpoint}
        run(meta.saver_def.restore_op_name, paths)
    if stored.init_op:
        run(stored.init_op, stored.assets)
    return meta
