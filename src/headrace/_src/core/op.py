"""An op: its signature, NumPy kernel, shape rule, gradient and expansion, all in one place."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from headrace._src.base import dtypes, forks, limits
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import (
    OpError,
    UnavailableError,
    exhausted,
    internal,
    invalid,
    locate,
)
from headrace._src.core import dispatch, registry
from headrace._src.core.context import OWNER_ATTR, Context
from headrace._src.core.eager import KERNEL_FAULTS as KERNEL_FAULTS
from headrace._src.core.eager import as_held
from headrace._src.core.gradient_rule import GradientRule
from headrace._src.core.operands import flat_operands
from headrace._src.core.signature import REQUIRED, Signature, Types, flatten, keywords_of, nest
from headrace._src.core.spec import Spec

Attrs: TypeAlias = Mapping[str, Any]
Rule = TypeVar("Rule", bound=Callable[..., Any])

_HALF_PRECISION = (dtypes.float16, dtypes.bfloat16)


def with_attrs(rule: Callable[..., Any], attrs: Attrs) -> dict[str, Any]:
    """The attributes that `rule` names, or all of them if it takes `**attrs`."""
    if rule.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return dict(attrs)
    return {name: attrs[name] for name in keywords_of(rule) if name != "context"}


_BLAS_FAMILIES = {
    f"headrace._src.ops.{family}"
    for line in (
        "audio convolution convolution_gradients crops cudnn_rnn decompositions einsum fused",
        "matmul matrix_functions recurrent_cells solvers",
    )
    for family in line.split()
}


class Op:
    """Calling an op runs it, or hands it to the thread's handler. `op` makes one."""

    def __init__(
        self,
        name: str,
        signature: Signature,
        kernel: Callable[..., Any],
        *,
        reads: Sequence[str] = (),
        stateful: bool = False,
        removable: bool = False,
        widen: bool = False,
    ) -> None:
        self.name = name
        self.signature = signature
        self.kernel = kernel
        self.reads = tuple(reads)
        self.stateful = stateful
        self.removable = removable or not stateful
        self.widen = widen
        self.formula: Callable[..., Any] | None = None  # What the kernel only forwards to.
        self.takes_context = "context" in keywords_of(kernel)
        self.shape_rule: Callable[..., Any] | None = None
        self.expansion: Callable[..., Any] | None = None
        self.update_rule: Callable[..., Any] | None = None
        self.attribute_check: Callable[..., Any] | None = None
        self.has_list_input = any(argument.is_list for argument in signature.inputs)
        self.has_list_output = any(argument.is_list for argument in signature.outputs)
        self.arity = -1 if self.has_list_input else len(signature.inputs)
        self.has_one_output = [each.is_list for each in signature.outputs] == [False]
        kinds = {attribute.kind for attribute in signature.attributes.values()}
        self.type_attributes = {each.type for each in signature.inputs}
        self.takes_functions = not kinds.isdisjoint(("func", "list(func)"))
        self.holds_objects = self.takes_functions or "object" in kinds
        self.gradient_rules: list[GradientRule] | None = None  # None: nobody has said.
        self.is_communication = False  # Whether it talks to other tasks, which may be away.
        self.known_attrs: dict[Any, Any] = {}
        assert set(reads) <= {argument.name for argument in signature.inputs}, name

    def __repr__(self) -> str:
        return self.name

    def shape(self, rule: Rule) -> Rule:
        """Set the rule that checks the inputs' Specs and gives each output's shape or Spec."""
        self.shape_rule = rule
        return rule

    def expand(self, rule: Rule) -> Rule:
        """Set the rule that restates the op in simpler ones, or returns None to leave it be."""
        self.expansion = rule
        return rule

    def update(self, rule: Rule) -> Rule:
        """For an op on variables, set the rule that traces their new values from their old ones."""
        self.update_rule = rule
        return rule

    def gradient(
        self, *inputs: str, takes_none: bool = False, takes_slices: bool = False
    ) -> Callable[[Rule], Rule]:
        """Add the rule for the gradient of these inputs. An input with no rule has no gradient.

        takes_none: an output that got no gradient gives None, not zeros.
        takes_slices: IndexedSlices come as they are, not made dense.
        """

        def add(function: Rule) -> Rule:
            rule = GradientRule(self.signature, inputs, function, takes_none, takes_slices)
            self.gradient_rules = [*(self.gradient_rules or ()), rule]
            return function

        return add

    def no_gradient(self) -> None:
        """Declare that no gradient flows through the op. Unsaid, asking for one is an error."""
        self.gradient_rules = []

    def check(self, rule: Rule) -> Rule:
        """Set a check on the attributes alone, so that a model is refused when it is loaded."""
        self.attribute_check = rule
        return rule

    def complete(self, given: Attrs) -> dict[str, Any]:
        attrs = self.signature.complete(given)
        if self.attribute_check:
            self.attribute_check(**with_attrs(self.attribute_check, attrs))
        return attrs

    def input_dtypes(self, attrs: Attrs) -> list[DType]:
        return [dtype for argument in self.signature.inputs for dtype in argument.carried(attrs)]

    def output_dtypes(self, attrs: Attrs) -> list[DType]:
        return [dtype for argument in self.signature.outputs for dtype in argument.carried(attrs)]

    def read_positions(self, attrs: Attrs) -> list[int]:
        """Where, among the flat inputs, are those whose values the shape rule reads."""
        if not self.reads:
            return []
        names = [each.name for each in self.signature.inputs for _ in each.declared(attrs)]
        return [position for position, name in enumerate(names) if name in self.reads]

    def _nested(self, inputs: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
        return nest(self.signature.inputs, attrs, inputs) if self.has_list_input else inputs

    def infer(self, inputs: Sequence[Spec], attrs: Attrs) -> list[Spec]:
        """Check the inputs, and give what is known of the outputs."""
        assert self.shape_rule, f"{self.name} has no shape rule"
        result = self.shape_rule(*self._nested(inputs, attrs), **with_attrs(self.shape_rule, attrs))
        specs = []
        shapes = flatten(self.signature.outputs, result)
        for shape, dtype in zip(shapes, self.output_dtypes(attrs), strict=True):
            if not isinstance(shape, Spec):
                specs.append(Spec(dtype, None if shape is None else tuple(shape)))
            elif shape.dtype is dtype:
                specs.append(Spec(dtype, shape.shape, shape.constant, shape.partial))
            else:
                specs.append(Spec(dtype, shape.shape))
        return specs

    def validate(self, arrays: Sequence[Array], attrs: Attrs) -> None:
        """Run the shape rule on actual inputs. Kernels count on this having passed."""
        read = self.read_positions(attrs)
        specs = [
            Spec(dtype, array.shape, array if position in read else None)
            for position, (array, dtype) in enumerate(
                zip(arrays, self.input_dtypes(attrs), strict=True)
            )
        ]
        check_sizes(self.infer(specs, attrs))

    def expanded(self, inputs: Sequence[Any], attrs: Attrs) -> list[Any] | None:
        """The outputs as the expansion traces them, or None if it leaves the op as it is."""
        if self.expansion is None:
            return None
        result = self.expansion(*self._nested(inputs, attrs), **with_attrs(self.expansion, attrs))
        return None if result is None else flatten(self.signature.outputs, result)

    def updated(self, old: Sequence[Any], others: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
        """The variables' new values. `others` are the inputs after their handles."""
        assert self.update_rule
        return self.update_rule(*old, *others, **with_attrs(self.update_rule, attrs))

    def _narrow(self, attrs: Attrs) -> list[bool]:
        return [self.widen and dtype in _HALF_PRECISION for dtype in self.input_dtypes(attrs)]

    def _kernel_with(self, attrs: Attrs) -> Callable[..., Any]:
        keywords = with_attrs(self.kernel, attrs)
        return (
            functools.partial(self.kernel, **keywords) if keywords else self.formula or self.kernel
        )

    def _fork_safe_kernel(self, attrs: Attrs) -> Callable[..., Any]:
        """A fork while another thread is in OpenBLAS hangs both that thread and the child."""
        kernel, family = self._kernel_with(attrs), getattr(self.kernel, "__module__", "")
        return forks.outside_forks(kernel) if family in _BLAS_FAMILIES else kernel

    def bare(self, attrs: Attrs) -> Callable[..., Any] | None:
        """The kernel, if it takes flat arrays as they are and gives one result for `as_held`."""
        is_plain = self.has_one_output and not (self.takes_context or self.has_list_input)
        return self._kernel_with(attrs) if is_plain and not any(self._narrow(attrs)) else None

    def nested_kernel(self, attrs: Attrs) -> Callable[..., Any] | None:
        """As `bare`, but a list of inputs comes as a list, and there may be several results."""
        outputs = self.signature.outputs
        is_plain = outputs and not self.takes_context and not any(x.is_list for x in outputs)
        return self._fork_safe_kernel(attrs) if is_plain and not any(self._narrow(attrs)) else None

    def bind(self, attrs: Attrs) -> Callable[..., list[Array]]:
        """The kernel as a function from flat arrays (and `context=`) to a list of arrays."""
        if (owner := attrs.get(OWNER_ATTR)) is not None:
            inner = self.bind({name: x for name, x in attrs.items() if name != OWNER_ATTR})
            return lambda *arrays, context: inner(*arrays, context=context.within(owner))
        kernel, narrow = self._fork_safe_kernel(attrs), self._narrow(attrs)
        outputs = self.signature.outputs
        held = [numpy_dtype(dtype) for dtype in self.output_dtypes(attrs)]
        if self.bare(attrs):
            (only,) = held

            def run_plain(*arrays: Array) -> list[Array]:
                result = kernel(*arrays)
                if type(result) is np.ndarray and result.dtype is only:
                    return [result]
                return [as_held(result, only)]

            return run_plain
        widens = any(narrow)
        if not (outputs or widens or self.has_list_input or self.takes_context):
            return lambda *arrays: kernel(*arrays) or []
        places = nest(self.signature.inputs, attrs, range(len(narrow)))
        # Worked out once: in a graph of small ops, this wrapper costs as much as the kernels.
        cuts: list[Any] = [
            x if type(x) is int else slice(x[0], x[-1] + 1) if x else slice(0) for x in places
        ]
        has_list_input, has_one_output = self.has_list_input, self.has_one_output

        def run(*arrays: Array, **context: Context) -> list[Array]:
            if widens:
                pairs = zip(arrays, narrow, strict=True)
                arrays = tuple(x.astype(np.float32) if is_narrow else x for x, is_narrow in pairs)
            nested = map(list(arrays).__getitem__, cuts) if has_list_input else arrays
            result = kernel(*nested, **context)
            if has_one_output:
                return [as_held(result, held[0])]
            results = flatten(outputs, result)
            if len(results) != len(held):
                raise ValueError(f"the op must give {len(held)} results, got {len(results)}")
            return list(map(as_held, results, held))

        return run

    def run(self, arrays: Sequence[Array], attrs: Attrs, context: Context) -> list[Array]:
        """Check and compute, once."""
        self.validate(arrays, attrs)
        with np.errstate(all="ignore"):
            if self.takes_context:
                return self.bind(attrs)(*arrays, context=context)
            return self.bind(attrs)(*arrays)

    def explain(self, fault: Exception, inputs: Sequence[Spec], attrs: Attrs, node: str) -> OpError:
        """The error that users see for a fault in this op."""
        if isinstance(fault, MemoryError):
            fault = exhausted(f"out of memory: {fault}")
        if isinstance(fault, UnavailableError) and not (fault._located or self.is_communication):
            fault = internal(fault.message)  # Callers take UNAVAILABLE for a lost task, and retry.
        error = fault if isinstance(fault, OpError) else invalid(str(fault))
        shown = [
            f"{name}={value!r}"
            for name, value in attrs.items()
            if isinstance(value, int | float | str | tuple) and len(repr(value)) <= 40
        ]
        parts = [", ".join(map(Spec.__repr__, inputs[:8])), ", ".join(shown)]
        details = f"\n  inputs: {'; '.join(filter(None, parts))}" if inputs else ""
        return locate(error, f"{self.name}: ", details + (f'\n  node:   "{node}"' if node else ""))

    __call__ = dispatch.call

    def build(self, handler: Any, inputs: Sequence[Any], given: dict[str, Any]) -> Any:
        """A call in a pass, whose handler is the IR's builder."""
        flat = self._convert(handler, inputs, given)
        attrs = self.complete(given)
        results = nest(self.signature.outputs, attrs, handler.apply(self, flat, attrs))
        return results[0] if len(results) == 1 else tuple(results)

    @functools.cached_property
    def pair(self) -> Callable[[Any, Any], Any]:
        """A faster way to call the op on two operands of one dtype, for operators."""
        return dispatch.pair_caller(self)

    def operands(self, inputs: Sequence[Any], given: dict[str, Any]) -> list[Any]:
        """The tensors that a call would get for these inputs."""
        return flat_operands(self.signature, inputs, given)

    def _convert(self, handler: Any, inputs: Any, given: dict[str, Any]) -> list[Any]:
        """Flat IR values for `inputs`, in a pass. Adds the attributes that they imply."""
        groups = [
            (argument, list(entry) if argument.is_list else [entry])
            for argument, entry in zip(self.signature.inputs, inputs, strict=True)
        ]
        for argument, members in groups:
            if argument.count:
                given.setdefault(argument.count, len(members))
            if not isinstance(argument.type, str) or argument.is_reference:
                continue
            if argument.is_list and not argument.count:
                given.setdefault(argument.type, tuple(map(_natural_dtype, members)))
            elif typed := [each for each in members if isinstance(each, Spec)]:
                given.setdefault(argument.type, typed[0].dtype)
        flat = []
        for argument, members in groups:
            if isinstance(argument.type, str) and argument.type not in given:
                default = self.signature.attributes[argument.type].default
                is_plain = not (members and isinstance(members[0], np.ndarray | np.generic))
                use_default = is_plain and default is not REQUIRED
                given[argument.type] = default if use_default else _natural_dtype(members[0])
            for member, dtype in zip(members, argument.carried(given), strict=True):
                if not isinstance(member, Spec):
                    member = handler.constant(np.asarray(member, numpy_dtype(dtype)), dtype)
                elif member.dtype is not dtype:
                    wanted = f"{argument.name} must be {dtype.name}"
                    raise invalid(f"{self.name}: {wanted}, got {member.dtype.name}")
                flat.append(member)
        return flat


def check_sizes(specs: Sequence[Spec]) -> None:
    for spec in specs:
        if spec.is_static:
            limits.check_tensor_size(spec.static, numpy_dtype(spec.dtype).itemsize)


def _natural_dtype(value: Any) -> DType:
    if isinstance(value, Spec):
        return value.dtype
    found = dtypes.as_dtype(np.asarray(value).dtype)
    if isinstance(value, np.ndarray | np.generic):
        return found
    if np.size(value) == 0:  # An empty Python list is nearly always a shape or a list of axes.
        return dtypes.int32
    return {dtypes.float64: dtypes.float32, dtypes.int64: dtypes.int32}.get(found, found)


def op(
    signature: str,
    *,
    name: str | None = None,
    hints: Mapping[str, Any] | None = None,
    reads: Sequence[str] = (),
    stateful: bool = False,
    removable: bool = False,
    widen: bool = False,
    **types: Types,
) -> Callable[[Callable[..., Any]], Op]:
    """Define an op from its kernel, whose keyword-only parameters are its attributes.

    hints: attributes, with their defaults, that are accepted and cannot change the result.
    reads: the inputs whose values the shape rule reads.
    stateful: the op touches state, files or randomness, so it is never folded or reordered.
    removable: a stateful op that need not run when nothing uses its outputs.
    widen: the kernel gets float16 and bfloat16 inputs as float32.
    types: the dtypes that each type attribute may take.
    """

    def define(kernel: Callable[..., Any]) -> Op:
        defined = Op(
            name or kernel.__name__,
            Signature(signature, kernel, types, hints or {}),
            kernel,
            reads=reads,
            stateful=stateful,
            removable=removable,
            widen=widen,
        )
        registry.register(defined)
        return defined

    return define
