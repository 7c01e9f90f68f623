"""An oracle for ops that TensorFlow still has kernels for, but refuses in new graphs."""

from tests.ops.table import Case


def removed(name, *inputs, kind=Case, **options):
    """A row that TensorFlow runs in a graph marked as older than any removal."""

    def oracle(tf, *tensors, **attrs):
        arrays = [tensor.numpy() for tensor in tensors]
        with tf.Graph().as_default() as graph:
            names = [tf.constant(array).op.name for array in arrays]
        definition = graph.as_graph_def()
        definition.versions.producer = 7
        node = definition.node.add(name="old", op=name, input=names)
        if (type_name := row.op.signature.inputs[0].type) in row.op.signature.attributes:
            node.attr[type_name].type = tensors[0].dtype.as_datatype_enum
        for key, value in attrs.items():
            setattr(node.attr[key], "b" if isinstance(value, bool) else "i", value)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            (operation,) = tf.import_graph_def(definition, return_elements=["old"])
            return session.run(list(operation.outputs))

    row = kind(name, *inputs, oracle=oracle, **options)
    return row
