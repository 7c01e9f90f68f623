"""What is public stays public, with the same calls, and nothing becomes public by accident."""

import functools
import inspect

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from tools import public_api, snapshot, surface

# What our classes have beyond TensorFlow's classes of the same name.
OUR_MEMBERS = {
    "Checkpoint": "read sync",  # TF1's is the same class as TF2's here.
    "ConcreteFunction": """as_text captured_inputs graph inputs name output_dtypes output_shapes
        outputs pretty_printed_signature structured_input_signature structured_outputs
        trainable_variables variables""",
    "LinearOperatorIdentity": "diag",  # It is a LinearOperatorDiag here.
    "PolymorphicFunction": """experimental_get_tracing_count input_signature
        pretty_printed_concrete_signatures python_function""",
    "Tensor": "backing_device cpu device numpy",
    "TensorArray": "mark_used",
    "Variable": "handle numpy scatter_nd_max scatter_nd_min",
    "VariableV1": "handle numpy scatter_nd_max scatter_nd_min",
    # The rest were not meant for users, but a release had them.
    "Constant": "verify_shape",
    "Graph": """accessed active apply as_text captured captures constant converts_python examples
        finish is_graph is_open last_operation name name_last names nodes on_new_variable outer
        parameter parameters parent root seeds trace value_of variables""",
    "TensorShape": "of",
}


@functools.cache
def promised_and_present():
    return snapshot.from_text(snapshot.SNAPSHOT.read_text(encoding="utf-8")), surface.describe()


def test_no_public_name_is_removed_or_changed():
    assert list(snapshot.breaks(*promised_and_present())) == []


def test_every_public_name_is_in_the_snapshot():
    promised, present = promised_and_present()
    new = sorted(path for path, text in present.items() if promised.get(path) != text)
    assert not new, f"make these private, or promise them with `make generate`: {new}"


def test_a_public_module_shows_only_what_it_exports(monkeypatch):
    assert surface.strays() == []
    monkeypatch.setitem(vars(headrace.nn), "inspect", inspect)
    assert surface.strays() == ["headrace.nn.inspect"]


def leaked(ours, theirs):
    extra = {name for name in surface.members(ours) if name[0] != "_"}
    extra -= {*dir(theirs), *OUR_MEMBERS.get(ours.__name__, "").split()}
    return extra and extra - {name for base in theirs.__mro__ for name in surface.assigned(base)}


def test_a_class_of_tensorflows_shows_no_internal_member():
    classes = {
        f"{path}.{name}": (ours, theirs)
        for path, *pair in public_api.modules()
        if path != "tf.raw_ops"
        for name, ours, theirs in public_api.shared(*pair)
        if inspect.isclass(ours) and inspect.isclass(theirs) and not hasattr(ours, "DESCRIPTOR")
    }
    assert [f"{path}.{name}" for path, pair in classes.items() for name in leaked(*pair)] == []
    leaky = type("Module", (), {"__module__": "headrace", "walk": lambda self: None})
    assert leaked(leaky, classes["tf.Module"][1]) == {"walk"}


@pytest.mark.parametrize(
    ("old", "new", "is_broken"),
    [
        ("(x; y=1)", "(x; y=2)", True),
        ("(x; y=1)", "(x; y=1; *; z=(1, 2))", False),
        ("(x; *rest)", "(x; y=1; *rest)", True),
        ("(**keywords)", "(*; x=1; **others)", False),
        ("(x)", "attribute", True),
        ("class Exception OpError", "class Exception", True),
        ("class", "class Module", False),
        ("flag store nargs=None default=2.0", "flag store nargs=None default=1.0", True),
        ("flag store nargs=None required", "flag store nargs=None default=None", False),
    ],
)
def test_a_change_is_judged(old, new, is_broken):
    assert any(snapshot.breaks({"name": old}, {"name": new})) == is_broken


def test_a_lost_name_and_a_new_required_flag_are_breaks():
    old = {"$ headrace run": "command", "gone": "value"}
    new = {"$ headrace run": "command", "$ headrace run --must": "flag store nargs=None required"}
    assert list(snapshot.breaks(old, new)) == [
        "gone is gone",
        "$ headrace run --must is new, and required",
    ]


@st.composite
def functions(draw):
    names = draw(st.permutations("abc"))[: draw(st.integers(0, 3))]
    words = [name + draw(st.sampled_from(["", "=1"])) for name in names]
    words.sort(key=len)
    words.insert(draw(st.integers(0, len(words))), "/")
    words.insert(draw(st.integers(words.index("/") + 1, len(words))), "*")
    return eval(f"lambda {', '.join(words).removeprefix('/, ').removesuffix('*')}: None")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(functions(), functions())
def test_a_signature_that_is_accepted_takes_every_call_of_the_old_one(old, new):
    def takes(function, count, keywords):
        try:
            return function(*[0] * count, **dict.fromkeys(keywords)) is None
        except TypeError:
            return False

    calls = [(n, keywords) for n in range(4) for keywords in ("", *"abc", "ab", "ac", "bc", "abc")]
    is_broken = any(snapshot.breaks(*({"f": surface.parameters(each)} for each in (old, new))))
    assert is_broken or all(takes(new, *call) for call in calls if takes(old, *call))


def test_the_snapshot_is_read_as_it_was_written():
    present = promised_and_present()[1]
    assert snapshot.from_text(snapshot.to_text(present)) == present
