"""TensorFlow's collective ops, between threads on two CPU devices."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import headrace as hr
from headrace._src.core import registry
from tests.devices.common import reduce_by_key
from tests.ops import test_definitions

FAMILIES = ("collectives", "components")
NAMES = [x for x, family in registry.families().items() if family in FAMILIES and x[0] != "_"]


def by_key(tf, rank):
    """TensorFlow's ops, as the participant on CPU:rank calls them."""
    ops, x = tf.raw_ops, tf.constant([[1, -2], [3, 4]]) * (rank * 3 + 1) + rank

    def keys(instance):
        return {"group_size": 2, "group_key": 7, "instance_key": instance, "timeout_seconds": 60}

    reduction = {"merge_op": "Add", "final_op": "Div"}
    communicator = ops.CollectiveInitializeCommunicator(group_key=8, rank=1 - rank, group_size=2)
    third = {"input": x, "communicator": communicator, "group_assignment": tf.zeros([0], tf.int32)}
    return [
        ops.CollectiveReduce(input=x, subdiv_offsets=[0], **reduction, **keys(1)),
        ops.CollectiveReduceV2(
            input=x, ordering_token=[], merge_op="Min", final_op="Id", **keys(2)
        ),
        ops.CollectiveGather(input=x, shape=[2, 2], **keys(3)),
        ops.CollectiveGatherV2(input=x, ordering_token=[], **keys(4)),
        ops.CollectiveBcastSend(input=x, shape=[2, 2], **keys(5))
        if rank
        else ops.CollectiveBcastRecv(T=tf.int32, shape=[2, 2], **keys(5)),
        ops.CollectiveBcastRecvV2(T=tf.int32, shape=[2, 2], **keys(6))
        if rank
        else ops.CollectiveBcastSendV2(input=x, **keys(6)),
        ops.CollectiveAllToAllV2(input=x, ordering_token=[], **keys(7)),
        ops.CollectiveReduceV3(reduction="Mul", **third),
        ops.CollectiveAllToAllV3(**third),
        *ops.CollectiveAssignGroupV2(
            group_assignment=[[1, 2], [0, 3]], device_index=rank, base_key=5
        ),
    ]


def on_two_threads(tf, work):
    def participant(rank):
        with tf.device(f"CPU:{rank}"):
            return [each.numpy().tolist() for each in work(tf, rank)]

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(participant, [0, 1]))


@pytest.mark.parametrize("name", NAMES)
def test_definition_is_tensorflows(name):
    test_definitions.test_definition_is_tensorflows(name)


def test_results_are_tensorflows(cpus):
    """Recorded from TensorFlow 2.22, which can get a second CPU only as its process starts."""
    first, second = [[1, -2], [3, 4]], [[5, -7], [13, 17]]
    both = [[[3, -4], [8, 10]], [[1, -7], [3, 4]], first + second, first + second, second, first]
    product = [[5, 14], [39, 68]]
    assert on_two_threads(hr, by_key) == [
        [*both, [[1, -2], [5, -7]], product, [[5, -7], [1, -2]], 2, 6],
        [*both, [[3, 4], [13, 17]], product, [[13, 17], [3, 4]], 2, 5],
    ]


def test_reduce_scatter(cpus):
    def work(tf, rank):
        keys = {"group_size": 2, "group_key": 1, "instance_key": 1, "ordering_token": []}
        x = tf.constant([1.0, 2.0]) * (rank + 1)
        return [
            tf.raw_ops.CollectiveReduceScatterV2(input=x, merge_op="Add", final_op="Id", **keys)
        ]

    assert on_two_threads(hr, work) == [[[3]], [[6]]]


def test_participants_that_disagree_all_fail_and_can_go_on(cpus):
    def work(tf, rank):
        with pytest.raises(hr.errors.InvalidArgumentError, match="one group size"):
            reduce_by_key(1.0, size=2 + rank)
        with pytest.raises(hr.errors.InvalidArgumentError, match="do the same"):
            reduce_by_key(1.0, ["Add", "Mul"][rank])
        return [reduce_by_key(1.0 + rank)]

    assert on_two_threads(hr, work) == [[3], [3]]
