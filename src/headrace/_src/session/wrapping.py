"""A part of a graph as a function that eager code, tapes and traces can call."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.splitting import call
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.eager import active_handler
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.function.arguments import type_of
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.graph.ir import Function, has_dead_values
from headrace._src.passes.structure import structured
from headrace._src.session.cutting import cut, needed
from headrace._src.session.graph import Graph, add_operation
from headrace._src.session.operation import GraphTensor, Operation
from headrace._src.structures import nest

NAMES_ITS_NODES = True


def function_between(
    graph: Graph,
    feeds: Sequence[GraphTensor],
    fetches: Sequence[GraphTensor],
    targets: Sequence[Operation],
    name: str,
) -> tuple[Function, list[Tensor]]:
    """The function of `feeds` and then of the eager handles that it needs; and those handles."""
    fed = set(feeds)
    roots = [*(each.op for each in fetches if each not in fed), *targets]
    used = set(needed(fed, roots))
    stand_ins = [each for each in graph._handles if each.op in used]
    operations = needed([*feeds, *stand_ins], roots)
    function = structured(cut([*feeds, *stand_ins], fetches, operations))
    if has_dead_values(function):
        raise unimplemented(
            "these nodes hold Switch and Merge nodes that form no whole branch or loop, "
            "so only a Session can run them"
        )
    function.name = name
    return function, [graph._handles[each] for each in stand_ins]


class WrappedFunction(ConcreteFunction):
    """A function whose body is a part of a Graph."""

    def __init__(
        self,
        graph: Graph,
        feeds: Sequence[GraphTensor],
        fetches: Any,
        name: str,
        made: Sequence[Any] = (),
    ) -> None:
        """`fetches` is a structure of the graph's tensors and operations, and None."""
        self._graph, self._feeds, self._fetches, self._made = graph, list(feeds), fetches, made
        leaves = nest.flatten(fetches, expand_composites=True)
        self._tensors = [each for each in leaves if isinstance(each, GraphTensor)]
        targets = [each for each in leaves if isinstance(each, Operation)]
        function, handles = function_between(graph, feeds, self._tensors, targets, name)
        captured = {each._identity for each in handles}

        def body(*arguments: Tensor) -> Any:
            for variable in graph.variables.values():
                if variable.handle._identity in captured:
                    active_handler().accessed(variable)
            found = iter(call(function, [*arguments, *handles]))
            results = [next(found) if isinstance(each, GraphTensor) else None for each in leaves]
            return nest.pack_sequence_as(fetches, results, expand_composites=True)

        specs = tuple(TensorSpec(x.shape, x.dtype, _keyword(x)) for x in feeds)
        call_type, kinds = type_of((specs, {}))
        super().__init__(
            body, name, inspect.signature(body), call_type, kinds, None, lambda _: None
        )

    @property
    def graph(self) -> Graph:
        """The graph that it is part of."""
        return self._graph

    @property
    def inputs(self) -> list[Tensor]:
        """The graph's tensors that the arguments take the place of."""
        return list(self._feeds)

    @property
    def outputs(self) -> list[Tensor]:
        """The graph's tensors that it returns, flat."""
        return list(self._tensors)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables that were made for it, and those that it reads."""
        return tuple({id(x): x for x in (*self._made, *self._variables)}.values())

    def prune(
        self,
        feeds: Any,
        fetches: Any,
        name: str | None = None,
        input_signature: Any = None,
        are_keyword_args_also_positional: bool = False,
    ) -> "WrappedFunction":
        """The function from any tensors of the graph to any others. Names may stand for them."""
        if input_signature is not None:
            raise unimplemented("prune takes no input_signature: the feeds give the arguments")
        graph = self._graph
        tensors = [
            graph.as_graph_element(each, allow_operation=False)
            for each in nest.flatten(feeds, expand_composites=True)
        ]
        chosen = nest.map_structure(graph.as_graph_element, fetches, expand_composites=True)
        pruned = WrappedFunction(graph, tensors, chosen, name or "pruned")
        for node in pruned._function.nodes:
            if node.op.name == "Placeholder" and node in pruned._function.pruned().nodes:
                roots = [getattr(x, "op", x) for x in nest.flatten(chosen, expand_composites=True)]
                unfed = [x.name for x in needed(tensors, roots) if x.type == "Placeholder"]
                raise ValueError(f"the fetches need {', '.join(unfed)}, which the feeds lack")
        return pruned


def _keyword(tensor: GraphTensor) -> str:
    return f"{tensor.op.name}_{tensor.value_index}" if tensor.value_index else tensor.op.name


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> WrappedFunction:
    """Call `fn` once, in a graph of its own, and give that graph as a function.

    signature: a TensorSpec for each tensor argument. Other values are passed on as they are.
    """
    graph, made, feeds = Graph(), list[Any](), []
    graph._building_function, graph.on_new_variable = True, made.append

    def argument(label: str, leaf: Any) -> Any:
        if not isinstance(leaf, TensorSpec):
            return leaf
        made = add_operation(
            raw.Placeholder, dtype=leaf.dtype, shape=leaf.shape, name=leaf.name or label
        )
        feeds.append(made.outputs[0])
        return feeds[-1]

    def result(leaf: Any) -> Any:
        is_kept = leaf is None or isinstance(leaf, Operation)
        return leaf if is_kept else graph._tensor_for(convert(leaf))

    labels = [*inspect.signature(fn).parameters, *["args"] * len(signature)]
    with graph.as_default():
        arguments = [
            nest.map_structure(lambda x, label=label: argument(label, x), entry)
            for label, entry in zip(labels, signature, strict=False)
        ]
        fetches = nest.map_structure(result, fn(*arguments), expand_composites=True)
    name = name or f"wrapped_{getattr(fn, '__name__', 'function')}"
    return WrappedFunction(graph, feeds, fetches, name, made=made)
