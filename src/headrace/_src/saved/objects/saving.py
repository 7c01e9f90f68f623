"""`saved_model.save`."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.base.errors import unimplemented
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.formats import messages
from headrace._src.graph.exporter import empty_graph
from headrace._src.saved.folder import write_folder
from headrace._src.saved.objects.checkpoint import write_objects
from headrace._src.saved.objects.describing import Description
from headrace._src.saved.objects.functions import is_saved, unbound
from headrace._src.saved.objects.restoration import catch_up
from headrace._src.saved.objects.serving import ServingGraph


class SaveOptions:
    """Options for `save`. All are hints but `experimental_custom_gradients` and `extra_tags`."""

    def __init__(
        self,
        namespace_whitelist: Sequence[str] | None = None,
        save_debug_info: bool = False,
        function_aliases: Mapping[str, Any] | None = None,
        experimental_debug_stripper: bool = False,
        experimental_io_device: str | None = None,
        experimental_variable_policy: Any = None,
        experimental_custom_gradients: bool = True,
        experimental_image_format: bool = False,
        experimental_skip_saver: bool = False,
        experimental_sharding_callback: Any = None,
        extra_tags: Sequence[str] | None = None,
    ) -> None:
        if function_aliases or experimental_debug_stripper or experimental_image_format:
            raise unimplemented(
                "function_aliases, experimental_debug_stripper and experimental_image_format "
                "are not supported"
            )
        self.namespace_whitelist = namespace_whitelist
        self.save_debug_info = save_debug_info
        self.experimental_io_device = experimental_io_device
        self.experimental_variable_policy = experimental_variable_policy
        self.experimental_custom_gradients = experimental_custom_gradients
        self.experimental_skip_saver = experimental_skip_saver
        self.experimental_sharding_callback = experimental_sharding_callback
        self.extra_tags = extra_tags


def save(
    obj: Any, export_dir: Any, signatures: Any = None, options: SaveOptions | None = None
) -> None:
    """Write an object's variables, tables, assets and traced functions as a SavedModel.

    signatures: a concrete function or one with an input signature, or a dict of such by key.
    """
    if current_trace():
        raise AssertionError("saved_model.save cannot be traced; call it outside the function")
    if not is_saved(obj):
        raise ValueError(f"only a Module, a Checkpoint or the like can be saved, got {obj!r:.80}")
    options = options or SaveOptions()
    catch_up()
    model = messages.SavedModel(saved_model_schema_version=1)
    meta = model.meta_graphs.add(graph_def=empty_graph())
    meta.meta_info_def.tags.extend(dict.fromkeys(["serve", *(options.extra_tags or ())]))
    meta.meta_info_def.stripped_default_attrs = True
    with handled_by(None):
        description = Description(
            unbound(obj), signatures, meta.graph_def.library, options.experimental_custom_gradients
        )
        ServingGraph(description, meta).write()
        meta.object_graph_def.CopyFrom(description.proto)
        write_variables = functools.partial(write_objects, description.graph)
        write_folder(os.fsdecode(export_dir), model, write_variables, description.assets)
