"""The ways to run a row."""

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.errors import UnimplementedError
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.spec import Spec
from headrace._src.engine import jax_runtime, xla
from headrace._src.graph.ir import Builder, Function
from headrace._src.jit import support
from headrace._src.mlir import lowering, module
from headrace._src.passes.optimise import specialised
from tests.jit import harness


def flat(nested):
    entries = nested if isinstance(nested, list | tuple) else [nested]
    return [each for entry in entries for each in (entry if isinstance(entry, list) else [entry])]


def trace(case, arrays):
    """The row as a function, its one node, and its arguments. What it reads is constant."""
    builder, arguments, inputs = Builder(), [], []

    def value(array, is_read):
        dtype = dtypes.as_dtype(array.dtype)
        array = array.view()
        array.flags.writeable = False  # No kernel may write to an input.
        if is_read:
            return builder.constant(array, dtype)
        arguments.append(array)
        return builder.parameter(Spec(dtype, array.shape))

    for argument, entry in zip(case.op.signature.inputs, arrays, strict=True):
        made = [value(array, argument.name in case.op.reads) for array in flat([entry])]
        inputs.append(made if argument.is_list else made[0])
    with handled_by(builder):
        case.op(*inputs, **case.attrs)
    node = builder.nodes[-1]
    return builder.finish(case.name, node.outputs), node, arguments


def evaluate(function, arguments):
    known = dict(zip(function.parameters, arguments, strict=True))
    context = Context(Resources())
    for node in function.nodes:
        results = node.op.run([known[value] for value in node.inputs], node.attrs, context)
        known.update(zip(node.outputs, results, strict=True))
    return [known[value] for value in function.results]


def by_kernel(case, arrays):
    function, _, arguments = trace(case, arrays)
    return evaluate(function, arguments)


def by_expansion(case, arrays):
    """The results of the op's expansion on the NumPy kernels, or None if it has none here."""
    function, node, arguments = trace(case, arrays)
    # The compiler expands no node with an empty tensor, and none in half precision.
    if any(not value.size for value in (*node.inputs, *node.outputs)):
        return None
    if any(value.dtype in (dtypes.float16, dtypes.bfloat16) for value in node.inputs):
        return None
    builder = Builder()
    builder.parameters, builder.nodes = function.parameters, function.nodes[:-1]
    with handled_by(builder), np.errstate(all="ignore"):
        results = node.op.expanded(node.inputs, node.attrs)
    return results and evaluate(builder.finish(case.name, results), arguments)


def by_compiler(case, arrays):
    """The results of native code, or None if no part of the row has a lowering."""
    function, node, arguments = trace(case, arrays)
    if not support.may_expand(node):
        return None
    expanded = specialised(function, function.parameters, support)
    if not any(map(support.lowers, expanded.pruned().nodes)):
        return None
    with harness.native_runs() as plans:
        results = harness.run(function, arguments, "always")
    assert plans, "no native code ran"
    return results


def may_lower(case):
    op = case.op
    return bool(op.expansion or op.name in lowering.RULES | lowering.STRUCTURAL)


def lowers(case, arrays):
    """Whether the row has a lowering to StableHLO. MLIR must accept the module that it exports."""
    function, _, arguments = trace(case, arrays)
    try:
        found = module.lowered(
            function, function.parameters, arguments.__getitem__, Resources(), is_portable=True
        )
    except UnimplementedError:
        return False
    jax_runtime.verify(found.text)
    return True


def by_xla(rows, may_fail=False):
    """The results of each (case, arrays), from one module that XLA runs."""
    whole, given, counts = Function("rows", [], [], []), [], []
    for number, (case, arrays) in enumerate(rows):
        function, node, arguments = trace(case, arrays)
        node.name = f"row_{number}"
        whole.parameters += function.parameters
        whole.nodes += function.nodes
        whole.results += function.results
        given += arguments
        counts.append(len(function.results))
    program = xla.XlaProgram(whole, Resources(), jax_runtime.backend())
    if not may_fail:
        program._on_numpy = None  # Or the kernels would stand in for a check that fails wrongly.
    results = map(xla.on_host, program(Context(program.resources), given))
    return [[next(results) for _ in range(count)] for count in counts]
