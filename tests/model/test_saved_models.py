"""SavedModels, as TF2 and TF1 write them."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import headrace as hr
from tests.model.making import assert_same, check_saved, in_each_mode, random, tf1, v1

FLOATS, WORDS = tf.TensorSpec([None], tf.float32), tf.TensorSpec([None], tf.string)


def saved(folder, function, *specs, **members):
    module = tf.Module()
    vars(module).update(members)
    module.members = members
    module.serve = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return folder


def edit(folder, change):
    path = folder / "saved_model.pb"
    message = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    change(message.meta_graphs[0])
    path.write_bytes(message.SerializeToString())


def test_tables_and_assets_in_a_moved_folder(tmp_path):
    (source := tmp_path / "words.txt").write_text("zero\none\ntwo\n")
    from_file = tf.lookup.TextFileInitializer(str(source), tf.string, -2, tf.int64, -1)
    tables = {
        "vocabulary": tf.lookup.StaticVocabularyTable(from_file, 2),
        "fixed": tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["one"], [1.5]), 0),
        "mutable": tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, -1.0]),
        "dense": tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "<e>", "<d>"),
    }
    tables["mutable"].insert(["two"], [[2.0, 3.0]])
    tables["dense"].insert(["zero", "nine"], np.array([7, 9]))
    asset = tf.saved_model.Asset(str(source))

    def serve(words):
        found = {name: table.lookup(words) for name, table in tables.items()}
        return found | {"text": tf.io.read_file(asset)}

    saved(tmp_path / "first", serve, WORDS, asset=asset, **tables)
    source.unlink()
    moved = (tmp_path / "first").rename(tmp_path / "a [moved] földer")
    shutil.copytree(moved, tmp_path / "plain")
    feeds = {"words": ["two", "one", "nine", "zero"]}
    want = check_saved(tmp_path / "plain", feeds)(feeds)
    for path in (moved, moved / "saved_model.pb", f"{moved}/", f"file://{moved}"):
        assert_same(hr.load(path)(feeds), {key: value.numpy() for key, value in want.items()})


def test_state_lasts_from_call_to_call_and_belongs_to_one_load(tmp_path):
    total, weights = tf.Variable([0.0, 1.0]), tf.Variable(random(2, 2))
    seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    generator = tf.random.Generator.from_seed(5)

    def serve(x, words):
        before = total.read_value()
        total.assign(x)
        weights.assign(weights * 0.5 + 1)
        seen.insert(words, seen.lookup(words) + 1)
        product = tf.linalg.matvec(weights, before)
        return {"product": product, "seen": seen.lookup(words), "noise": generator.uniform([2])}

    members = {"total": total, "weights": weights, "seen": seen, "generator": generator}
    folder = saved(tmp_path, serve, FLOATS, WORDS, **members)
    calls = [{"x": random(2, seed=n), "words": ["a", "bc"[n % 2]]} for n in range(4)]
    check_saved(folder, *calls)

    model, other, x = hr.load(folder), hr.load(folder), random(2)
    model(x=x, words=["a"]), other(x=x.copy(), words=["a"])
    x[:] = 100  # The variable must not have kept the caller's array.
    assert_same(model(calls[0])["product"], other(calls[0])["product"].numpy())


def test_branches_and_loops_over_variables(tmp_path):
    weights = tf.Variable(random(3, 3))

    def step(x):
        return tf.tanh(tf.linalg.matvec(weights, x))

    def serve(x, count):
        looped = tf.while_loop(lambda i, y: i < count, lambda i, y: (i + 1, step(y)), (0, x))[1]
        with tf.GradientTape() as tape:
            tape.watch(x)
            chosen = tf.cond(count > 1, lambda: step(x), lambda: x * x)
        return {
            "looped": looped,
            "slope": tape.gradient(chosen, x),
            "case": tf.switch_case(count, [lambda: x, lambda: -x], lambda: step(x)),
            "mapped": tf.map_fn(lambda y: tf.reduce_sum(step(x * y)), x),
            "compiled": tf.function(lambda y: step(y) + 1, jit_compile=True)(x),
        }

    folder = saved(tmp_path, serve, FLOATS, tf.TensorSpec([], tf.int32), weights=weights)
    check_saved(folder, *({"x": random(3), "count": np.int32(count)} for count in (0, 1, 3)))


def test_a_model_that_batches_its_input_with_a_dataset(tmp_path):
    scale = tf.Variable(2.0)

    def serve(words):
        numbers = tf.data.Dataset.from_tensor_slices(words)
        numbers = numbers.map(lambda x: tf.nn.relu(tf.strings.to_number(x)) * scale + 1, 2)
        return numbers.batch(100).get_single_element()

    check_saved(saved(tmp_path, serve, WORDS, scale=scale), {"words": ["1.5", "-2"]})


def test_sparse_and_ragged_outputs(tmp_path):
    def serve(words):
        pieces = tf.strings.split(words)
        return {
            "ragged": pieces,
            "deep": tf.strings.bytes_split(pieces),
            "sparse": pieces.to_sparse(),
        }

    model = check_saved(saved(tmp_path, serve, WORDS), {"words": ["a bc", "", "d"]})
    assert model.outputs["deep"].ragged_rank == 2
    assert isinstance(model.outputs["sparse"], hr.SparseTensorSpec)


def test_signature_defaults(tmp_path):
    folder = saved(tmp_path, lambda x, scale: x * scale, FLOATS, tf.TensorSpec([], tf.float32))

    def add_default(meta):
        defaults = meta.signature_def["serving_default"].defaults
        defaults["scale"].CopyFrom(tf.make_tensor_proto(3.0))

    edit(folder, add_default)
    model = hr.load(folder)
    assert model([1, 2])["output_0"].numpy().tolist() == [3, 6]
    assert model(x=[1, 2], scale=5)["output_0"].numpy().tolist() == [5, 10]


def test_a_later_attribute_is_accepted_only_at_its_default(tmp_path):
    folder = saved(tmp_path, lambda x: tf.nn.relu(x), FLOATS)

    def add_attribute(meta, value):
        meta.graph_def.versions.producer = 9999
        (relu,) = (op for op in meta.meta_info_def.stripped_op_list.op if op.name == "Relu")
        del relu.attr[1:]
        relu.attr.add(name="leak", type="int").default_value.i = 0
        for function in meta.graph_def.library.function:
            for node in function.node_def:
                if node.op == "Relu":
                    node.attr["leak"].i = value

    edit(folder, lambda meta: add_attribute(meta, 0))
    assert hr.load(folder)([-1, 2])["output_0"].numpy().tolist() == [0, 2]
    edit(folder, lambda meta: add_attribute(meta, 1))
    with pytest.raises(hr.errors.UnimplementedError, match="'leak'"):
        hr.load(folder)


def test_variables_that_no_output_needs_stay_unread(tmp_path):
    weight, slot = tf.Variable([1.5, 2.5]), tf.Variable([1234.5] * 4)
    folder = saved(tmp_path, lambda x: x * weight, FLOATS, weight=weight, slot=slot)
    data = folder / "variables" / "variables.data-00000-of-00001"

    def damage(variable):
        stored = variable.numpy().tobytes()
        assert stored in data.read_bytes()
        data.write_bytes(data.read_bytes().replace(stored, bytes(len(stored))))

    damage(slot)
    assert hr.load(folder)([2, 2])["output_0"].numpy().tolist() == [3, 5]
    damage(weight)
    with pytest.raises(hr.errors.DataLossError, match="checksum"):
        hr.load(folder)
    shutil.rmtree(folder / "variables")
    with pytest.raises(hr.errors.NotFoundError, match="no checkpoint"):
        hr.load(folder)


def test_a_model_without_a_signature_says_so(tmp_path):
    module = tf.Module()
    module.weight = tf.Variable(1.0)
    tf.saved_model.save(module, str(tmp_path))
    with pytest.raises(hr.errors.UnimplementedError, match="no signature"):
        hr.load(tmp_path)


def signature(inputs, outputs):
    infos = [
        {k: v1.saved_model.build_tensor_info(v) for k, v in x.items()} for x in (inputs, outputs)
    ]
    return v1.saved_model.build_signature_def(*infos, "predict")


@pytest.fixture(scope="module", params=["binary", "text"])
def tagged(request, tmp_path_factory):
    """A TF1 model with three graphs, of which only `serve` has a default signature."""
    folder = tmp_path_factory.mktemp("tagged") / "model"
    with tf1() as session:
        x = v1.placeholder(tf.float32, [None], "x")
        weight = v1.Variable(3.0, use_resource=False)
        scaled, shifted = tf.multiply(x, weight, "scaled"), tf.add(x, weight, "shifted")
        session.run(weight.initializer)
        both = {
            "scale": signature({"value": x}, {"product": scaled}),
            "shift": signature({"value": x, "alias": x}, {"sum": shifted, "again": shifted}),
        }
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session, ["train", "gpu"], both, strip_default_attrs=True
        )
        builder.add_meta_graph(["serve"], both | {"serving_default": both["scale"]})
        builder.add_meta_graph([], {"shift": both["shift"]})
        builder.save(as_text=request.param == "text")
    return folder


def test_tags_and_signatures_are_chosen(tagged, mode):
    assert_same(hr.load(tagged)([2]), {"product": np.float32([6])})
    for options in ({"tags": []}, {"signature": "shift", "tags": "gpu,train"}):
        model = hr.load(tagged, **options)
        assert_same(model(value=[2]), {"sum": np.float32([5]), "again": np.float32([5])})
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"several signatures.*scale, shift"):
        hr.load(tagged, tags={"train", "gpu"})
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"\['serve'\]"):
        hr.load(tagged, tags="train")
    with pytest.raises(hr.errors.InvalidArgumentError, match="scale, serving_default, shift"):
        hr.load(tagged, signature="other")


def test_keys_and_tensor_names_mix(tagged):
    assert_same(hr.load(tagged, outputs="shifted")([2]), {"shifted": np.float32([5])})
    assert_same(hr.load(tagged, outputs="sum")(alias=[2]), {"sum": np.float32([5])})
    model = hr.load(tagged, inputs="value", outputs="shifted:0")
    assert_same(model(value=[2]), {"shifted:0": np.float32([5])})
    model = hr.load(tagged, outputs=["product", "shifted"])
    assert list(model(value=[2])) == ["product", "shifted"]
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"'products'.*product"):
        hr.load(tagged, outputs="products", signature="scale")


def test_two_keys_for_one_tensor(tagged):
    model = hr.load(tagged, signature="shift")
    for _ in range(2):
        assert model(value=[1, np.nan], alias=[1.0, np.nan])["sum"].numpy()[0] == 4
        with pytest.raises(hr.errors.InvalidArgumentError, match="one tensor"):
            model(value=[1], alias=[2])
        with pytest.raises(hr.errors.InvalidArgumentError, match="one tensor"):
            model(value=[1], alias=[1, 1])


@pytest.mark.parametrize("how", ["main_op", "legacy_init_op", None])
def test_tf1_tables_assets_and_examples(tmp_path, how):
    (source := tmp_path / "words.txt").write_text("zero\none\n")
    example = tf.train.Example()
    example.features.feature["words"].bytes_list.value.extend([b"one", b"other"])
    feeds = [example.SerializeToString(), b""]
    with tf1() as session:
        path = tf.constant(str(source))
        from_file = tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
        table = tf.lookup.StaticHashTable(from_file, 2)
        mutable = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "?")
        local = v1.Variable(10.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        embeddings = v1.Variable(random(3, 2))
        examples = v1.placeholder(tf.string, [None])
        words = tf.io.parse_example(examples, {"words": tf.io.VarLenFeature(tf.string)})["words"]
        ids = table.lookup(words)
        outputs = {
            "ids": ids,
            "names": mutable.lookup(ids.values),
            "mean": tf.nn.safe_embedding_lookup_sparse(embeddings, ids) + local,
        }
        start = tf.group(v1.tables_initializer(), v1.local_variables_initializer())
        session.run([start, embeddings.initializer, mutable.insert(np.array([1]), ["uno"])])
        want = session.run(outputs, {examples: feeds})
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"predict": signature({"examples": examples}, outputs)},
            assets_collection=[path],
            **({how: start} if how else {}),
        )
        builder.save()
    source.unlink()
    for _ in in_each_mode():
        assert_same(hr.load(tmp_path / "model")(feeds), want)


def test_sparse_and_ragged_inputs(tmp_path):
    with tf1() as session:
        sparse, ragged = v1.sparse_placeholder(tf.float32), v1.ragged.placeholder(tf.int32, 1, [])
        outputs = {"dense": tf.sparse.to_dense(sparse), "sums": tf.reduce_sum(ragged, 1)}
        made = signature({"sparse": sparse, "ragged": ragged}, outputs)
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], {"predict": made})
        builder.save()
    model = hr.load(tmp_path / "model")
    want = {"dense": np.float32([[0, 2], [0, 0]]), "sums": np.int32([3, 0, 4])}
    for library in (hr, tf):
        feeds = {
            "sparse": library.SparseTensor([[0, 1]], [2.0], [2, 2]),
            "ragged": library.ragged.constant([[1, 2], [], [4]]),
        }
        assert_same(model(feeds), want)
        if library is hr:
            assert_same(hr.function(lambda feeds: model(feeds))(feeds), want)
    with pytest.raises(hr.errors.InvalidArgumentError, match="must be a SparseTensor"):
        model(feeds | {"sparse": [[0.0]]})
    with pytest.raises(hr.errors.InvalidArgumentError, match="ragged_rank 1"):
        model(feeds | {"ragged": [[1]]})
