"""Python's control flow on traced tensors: as TensorFlow has it, and as plain Python has it."""

import functools
import importlib.util
import itertools
import random

import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from tests.api.comparing import assert_same, described

PROGRAMS = []
TOTAL = 0


def program(function):
    PROGRAMS.append(function)
    return function


def beyond_tensorflow(function):
    """TensorFlow refuses to trace it, or gets it wrong, so its eager run is the oracle."""
    function.is_eager = True
    return program(function)


@program
def branches(tf, x):
    if x > 3:
        y, temporary = x * 2, "text"
        assert temporary
    elif x > 1 and x != 2:
        y = -x
    else:
        y = 7
    return y, x if not x < 2 or x == 0 else -x


@program
def early_returns(tf, x):
    if x < 1:
        return {"a": x, "b": tf.ones([2])}
    y = x + 1
    if y > 4:
        return {"a": y, "b": tf.zeros([2])}
    return {"b": tf.fill([2], 3.0), "a": y * y}


@program
def break_and_continue(tf, x):
    total = 0
    for i in tf.range(10):
        if i % 2 == 0:
            continue
        if i > x:
            break
        total += i
    return total


@beyond_tensorflow
def return_from_nested_loops(tf, x):
    for i in tf.range(1, 4):
        for j in range(i):
            if i * j == x:
                return i * 10 + j
    return -1


@program
def collatz(tf, x):
    steps = tf.constant(0)
    while x > 1:
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps += 1
    return steps


@program
def set_only_in_the_loop(tf, x):
    for i in tf.range(x + 1):
        last = i * i
    return last


@program
def python_loop_with_tensor_branch(tf, x):
    found = []
    for i, scale in enumerate([1, 2]):
        if x > i:
            x *= scale
        found.append(x)
    return found


@program
def attributes_and_items(tf, x):
    class Box:
        value = 0

    box, table = Box(), {"n": tf.constant(1)}
    for i in tf.range(x):
        box.value += i
        if i > 1:
            table["n"] *= 2
    return box.value, table


@beyond_tensorflow
def closures_and_helpers(tf, x):
    count = 0

    def bump(by):
        nonlocal count
        if by > 2:
            count += by

    bump(x)
    return functools.partial(_clipped, 2)(x), count, [(lambda v: v if v > 1 else -v)(x)]


def _clipped(bound, x):
    return bound if x > bound else x


@beyond_tensorflow
def growing_shape(tf, x):
    rows = tf.zeros([0], tf.int32)
    for i in tf.range(x):
        tf.autograph.experimental.set_loop_options(
            shape_invariants=[(rows, tf.TensorShape([None]))], maximum_iterations=4
        )
        if tf is tensorflow and i == 4:  # An eager run ignores the bound.
            break
        rows = tf.concat([rows, [i]], 0)
    return rows


@beyond_tensorflow
def arrays_and_builtins(tf, x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
    for i in range(x):
        if i != 1:
            array = array.write(array.size(), float(i))
    stacked = array.stack()
    return stacked, len(stacked), max(x, 2), int(tf.reduce_sum(stacked)), 1 < x < 4


class _Base:
    def scale(self, x):
        return x * 2 if x > 1 else x


class _Derived(_Base):
    def __init__(self):
        self.__offset = 5

    def __call__(self, x):
        y: int = 0
        if x > 0:
            y = super().scale(x)
        return y


@program
def methods(tf, x):
    return _Derived()(x)


@pytest.mark.parametrize("code", PROGRAMS)
def test_program_agrees_with_tensorflow(code):
    ours, theirs = (tf.function(functools.partial(code, tf)) for tf in (headrace, tensorflow))
    for x in range(7):
        run = theirs.python_function if hasattr(code, "is_eager") else theirs
        want = run(tensorflow.constant(x))
        want = described(tensorflow.nest.map_structure(tensorflow.convert_to_tensor, want))
        assert_same(described(ours(headrace.constant(x))), want)
    assert ours.experimental_get_tracing_count() == 1


def _uses_private_name_global_and_handler(x):
    global TOTAL

    class Secret:
        def __init__(self):
            self.__value = 1

        def get(self, x):
            if x > 0:
                self.__value = self.__value + x
            return self.__value

    TOTAL = 0
    if x > 1:
        TOTAL = 10
    try:
        if x is not None:
            raise KeyError(3)
    except KeyError as error:
        extra = error.args[0]
    return Secret().get(x) + TOTAL + extra


@pytest.mark.parametrize("x", [0, 1, 2])
def test_private_names_globals_and_handlers(x):
    traced = headrace.function(_uses_private_name_global_and_handler)
    assert int(traced(headrace.constant(x))) == _uses_private_name_global_and_handler(x)


def _set_in_one_branch(x):
    if x > 0:
        y = x
    return y


def _none_until_the_second_step(x):
    previous, total = None, 0
    for i in headrace.range(x):
        if previous is not None:
            total += previous
        previous = i
    return total


def _changes_dtype(x):
    y = 0
    while x > 0:
        y, x = headrace.cast(x, headrace.float32), x - 1
    return y


def _changes_shape(x):
    y = headrace.zeros([1])
    while x > 0:
        y, x = headrace.concat([y, y], 0), x - 1
    return y


def _may_return_nothing(x):
    if x > 0:
        return x
    return None


def _vector_condition(x):
    if headrace.stack([x, x]) > 0:
        x += 1
    return x


def _endless_python_loop(x):
    for i in itertools.count():
        if i > x:
            break
    return x


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        (_set_in_one_branch, ValueError, "'y' differs"),
        (_none_until_the_second_step, ValueError, "'previous' must hold a tensor"),
        (_changes_dtype, TypeError, "'y' is int32 before"),
        (_changes_shape, ValueError, "'y' must keep the shape"),
        (_may_return_nothing, ValueError, "the returned value"),
        (_vector_condition, ValueError, "bool scalar"),
        (_endless_python_loop, NotImplementedError, "known length"),
    ],
)
def test_what_cannot_be_traced_names_the_file_and_line(code, kind, words):
    with pytest.raises(kind, match=rf'test_python_flow.py", line \d+: .*{words}'):
        headrace.function(code)(headrace.constant(2))


def test_value_of_a_loop_that_never_ran_is_refused():
    traced = headrace.function(functools.partial(set_only_in_the_loop, headrace))
    with pytest.raises(headrace.errors.InvalidArgumentError, match="never ran"):
        traced(headrace.constant(-1))


def _imported(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_source_that_changed_since_its_import_is_not_run(tmp_path):
    module = _imported(tmp_path / "edited.py", "def f(x):\n    return x + 1\n")
    (tmp_path / "edited.py").write_text("def f(x):\n    return x - 1\n")
    assert int(headrace.function(module.f)(headrace.constant(5))) == 6


def _random_block(choose, depth, is_in_loop):
    def test():
        parts = [f"{choose.choice('abc')} % {choose.randint(2, 4)} == 0" for _ in "12"]
        return choose.choice([parts[0], f"not {parts[0]}", " and ".join(parts), " or ".join(parts)])

    def nested(head, is_in_loop=is_in_loop):
        return [head, *("    " + x for x in _random_block(choose, depth - 1, is_in_loop))]

    lines = []
    for _ in range(choose.randint(1, 3)):
        kind = choose.choice(
            ["set", "set", "if", "else", "for", "list", "while"] if depth else ["set"]
        )
        counter = f"i{depth}"
        if kind == "set":
            lines.append("{} = ({} * 3 + {} + 1) % 17".format(*choose.choices("abc", k=3)))
        elif kind in ("if", "else"):
            lines += nested(f"if {test()}:") + (nested("else:") if kind == "else" else [])
        elif kind == "while":
            lines += [f"{counter} = a % 3", f"while {counter} > 0:", f"    {counter} -= 1"]
            lines += nested("", True)[1:]
        else:
            items = "range(b % 4)" if kind == "for" else "[1, 2]"
            lines += nested(f"for {counter} in {items}:", True)
            lines += nested("else:") if choose.random() < 0.3 else []
    if choose.random() < 0.35:
        jump = choose.choice(["return a, c", *(["break", "continue"] * 2 if is_in_loop else [])])
        lines += [jump] if choose.random() < 0.4 else [f"if {test()}:", f"    {jump}", "c = c + 1"]
    return lines


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_random_program_gives_what_python_gives(tmp_path_factory, seed):
    lines = [*_random_block(random.Random(seed), 3, False), "return b, a + c"]
    text = "def f(a, b, c):\n" + "".join(f"    {line}\n" for line in lines)
    plain = _imported(tmp_path_factory.mktemp("flow") / "made.py", text).f
    traced = headrace.function(plain)
    for arguments in [(0, 3, 2), (5, 7, 1), (2, 2, 9), (4, 1, 6)]:
        got = traced(*map(headrace.constant, arguments))
        assert tuple(map(int, got)) == plain(*arguments), text


def counts_in_a_list(x):
    counts = [headrace.constant(0)]
    for _ in x:
        for position in range(1):
            counts[position] += 1
    return counts


def size_from_a_branch(x):
    sizes = []
    if x[0] > 5:
        sizes.append(headrace.size(x))
    return headrace.ones(sizes)


@pytest.mark.parametrize("function", [counts_in_a_list, size_from_a_branch])
def test_a_known_integer_cannot_escape_from_a_body(function):
    with pytest.raises(TypeError, match="out of scope"):
        headrace.function(function)(headrace.ones([3]))
