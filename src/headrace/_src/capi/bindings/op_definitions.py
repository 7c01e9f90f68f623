"""Ops that C defines. Their kernels are registered apart, before or after."""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.api.extension import user_ops
from headrace._src.api.extension.definitions import op_def_of
from headrace._src.base.errors import invalid
from headrace._src.capi.bindings import kernels
from headrace._src.capi.bindings.kernel_construction import Instance
from headrace._src.capi.bindings.shape_inference import Inference
from headrace._src.capi.callbacks import checked, lent
from headrace._src.core.context import Context
from headrace._src.core.spec import Shape


class DefinedInC(user_ops.UserOp):
    """Its results are checked against its shape function, as those of an op in Python are."""

    def __init__(self, op_def: Any, shape_function: Any) -> None:
        super().__init__(op_def, self._compute, self._shapes)
        self.shape_function = shape_function
        self._creating = threading.RLock()

    @property
    def kernel_defs(self) -> list[Any]:
        return [each.definition for each in kernels.registered.get(self.name, ())]

    def _shapes(self, given: Sequence[Shape], attrs: Mapping[str, Any]) -> list[Shape]:
        inference = Inference(given, [None] * len(self.output_dtypes(attrs)), attrs)
        if self.shape_function:
            with lent("TF_ShapeInferenceContext", inference) as number:
                checked(self.shape_function, number)
        return inference.outputs

    def _compute(self, /, *inputs: Any, context: Context, **attrs: Any) -> Any:
        instances: Any = context.state(weakref.WeakKeyDictionary)
        with self._creating:
            if self not in instances:
                # An eager op's node is named for its attributes.
                name = self.name if context.node.startswith(self.name + "{") else context.node
                kernel = kernels.chosen(self.name, attrs)
                instances[self] = Instance(self, kernel, name, attrs)
        arrays = user_ops._flat(inputs)
        results = instances[self].run(arrays)
        self._check_shapes([array.shape for array in arrays], results, attrs)
        return self._nested_outputs(results, attrs)


class Builder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.specs: dict[str, list[str]] = {"inputs": [], "outputs": [], "attrs": []}
        self.fields: dict[str, Any] = {}
        self.shape_function: Any = None
        self.error: BaseException | None = None

    def defer(self, error: BaseException) -> None:
        self.error = self.error or error


def _adder(side: str) -> Callable[[Builder, str], None]:
    return lambda builder, spec: builder.specs[side].append(spec)


def _flag(field: str) -> Callable[[Builder, bool], None]:
    return lambda builder, value: builder.fields.update({field: value})


TF_NewOpDefinitionBuilder = Builder
TF_OpDefinitionBuilderAddAttr = _adder("attrs")
TF_OpDefinitionBuilderAddInput = _adder("inputs")
TF_OpDefinitionBuilderAddOutput = _adder("outputs")
TF_OpDefinitionBuilderSetIsCommutative = _flag("is_commutative")
TF_OpDefinitionBuilderSetIsAggregate = _flag("is_aggregate")
TF_OpDefinitionBuilderSetIsStateful = _flag("is_stateful")
TF_OpDefinitionBuilderSetAllowsUninitializedInput = _flag("allows_uninitialized_input")


def TF_OpDefinitionBuilderDeprecated(builder: Builder, version: int, explanation: str) -> None:
    builder.fields["deprecation"] = {"version": version, "explanation": explanation}


def TF_OpDefinitionBuilderSetShapeInferenceFunction(builder: Builder, function: Any) -> None:
    builder.shape_function = function


def TF_RegisterOpDefinition(builder: Builder) -> None:
    if builder.error is not None:
        raise builder.error
    op_def = op_def_of(builder.name, **builder.specs, **builder.fields)
    if any(each.name == "context" for each in op_def.attr):
        raise invalid(f"{builder.name}: an attribute cannot be named 'context'")
    user_ops.add(DefinedInC(op_def, builder.shape_function))
