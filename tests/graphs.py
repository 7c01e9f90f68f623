"""Builds graphs with real TensorFlow, and runs them on both."""

import contextlib
import re

import numpy as np
import tensorflow as tf

from headrace._src.base.errors import OpError, UnimplementedError
from headrace._src.core.context import Context, Resources
from headrace._src.engine import jax_runtime, xla
from headrace._src.engine.program import Program
from headrace._src.formats import messages
from headrace._src.graph.source import GraphSource
from tests.ops import oracle


def source_of(graph_def):
    return GraphSource(messages.GraphDef.FromString(graph_def.SerializeToString()))


def run_step(source, resources, step, mode, feeds=None):
    """Our arrays for the tensors in `step`, after running its operations too."""
    feeds = feeds or {}
    fetches = [each.name for each in step if not isinstance(each, tf.Operation)]
    targets = [each.name for each in step if isinstance(each, tf.Operation)]
    specs = {name: source.feed_spec(name) for name in feeds}
    function = source.extract(specs, fetches, targets)
    arguments = [np.asarray(array) for array in feeds.values()]
    if mode == "xla":  # Where a step has no lowering, the kernels keep the state going.
        with contextlib.suppress(UnimplementedError):
            program = xla.XlaProgram(function, resources, jax_runtime.backend())
            return list(map(xla.on_host, program(Context(resources), arguments)))
    program = Program(function, resources, "never" if mode == "xla" else mode)
    return program(Context(resources), arguments)


def compare_steps(graph, steps, mode, feeds=None, tolerance=None):
    """Run the steps in a Session and here. Results and the classes of errors must match."""
    source, resources = source_of(graph.as_graph_def()), Resources()
    with tf.compat.v1.Session(graph=graph) as session:
        for number, step in enumerate(steps):
            try:
                want = [each for each in session.run(step, feeds) if each is not None]
            except tf.errors.OpError as error:
                want = type(error).__name__
                if mode == "xla" and re.search("fully.defined", error.message):
                    continue  # There an element that is unset has the shape of the others.
            try:
                got = run_step(source, resources, step, mode, feeds)
            except OpError as error:
                assert type(error).__name__ == want, f"step {number}: {error}"
                continue
            assert not isinstance(want, str), f"step {number}: TensorFlow raises {want}"
            oracle.assert_matches(got, list(map(oracle.as_array, want)), tolerance)
