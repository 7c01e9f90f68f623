"""The rows of the op table that need a graph: ops with state or functions."""

import pytest
import tensorflow as tf

from tests import graphs
from tests.ops.table import Scenario, rows


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("row", [pytest.param(row, id=name) for name, row in rows(Scenario)])
def test_scenario(row, mode):
    with tf.Graph().as_default() as graph:
        steps = row.build(tf)
    definition = graph.as_graph_def()
    nodes = [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    assert set(row.ops) <= {node.op for node in nodes}
    graphs.compare_steps(graph, steps, mode)
