import headrace as tf
from tests.capi.building import PROGRAMS, TENSORFLOW, compile_c

v1 = tf.compat.v1


def save_half_plus_two(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        examples = v1.placeholder(tf.string, [None], "examples")
        parsed = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([1], tf.float32)})
        x = tf.identity(parsed["x"], "x")
        y = tf.identity(v1.Variable(0.5, name="a") * x + v1.Variable(2.0, name="b"), "y")
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def({"inputs": examples}, {"outputs": y})
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], {"regress_x_to_y": signature})
        builder.save()


class Lookup(tf.Module):
    """It has a variable, and a table that its init op fills from an asset."""

    def __init__(self, words):
        self.scale = tf.Variable(10, dtype=tf.int64)
        source = tf.lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(source, -1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, words):
        return self.table.lookup(words) * self.scale


def prepare(folder):
    flags = "-shared", "-fPIC", f"-I{TENSORFLOW}/include"
    compile_c(PROGRAMS / "libraries" / "ops.cc", folder / "ops.so", *flags)
    save_half_plus_two(folder / "half_plus_two")
    (folder / "words.txt").write_text("zero\none\ntwo\n")
    module = Lookup(str(folder / "words.txt"))
    tf.saved_model.save(module, str(folder / "lookup"), signatures=module.__call__)
    (folder / "words.txt").unlink()
