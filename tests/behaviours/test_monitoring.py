import itertools
import math
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

import headrace as hr
from headrace import monitoring

LARGEST = sys.float_info.max
_numbers = itertools.count()


@pytest.fixture
def name():
    return f"/test/metric{next(_numbers)}"


@pytest.mark.parametrize("values", [(), ("a",), ("a", "b")])
def test_m1_a_counter_adds_up(name, values):
    cell = monitoring.Counter(name, "Things.", *["x", "y"][: len(values)]).get_cell(*values)
    assert cell.value() == 0
    for amount, total in (1, 1), (np.int64(5), 6):
        cell.increase_by(amount)
        assert cell.value() == monitoring.collect()[name].cells[values] == total


def test_m1_each_set_of_labels_has_its_cell(name):
    counter = monitoring.Counter(name, "Things.", "x", "y")
    counter.get_cell("a", "b").increase_by(2)
    counter.get_cell(b"a", "b").increase_by(2)
    counter.get_cell("b", "a").increase_by(3)
    expected = ("counter", "Things.", ("x", "y"), {("a", "b"): 4, ("b", "a"): 3})
    assert monitoring.collect()[name] == expected
    with pytest.raises(ValueError, match="each of the labels"):
        counter.get_cell("a")
    with pytest.raises(TypeError, match="strings"):
        counter.get_cell("a", 1)
    with pytest.raises(ValueError, match="2 labels"):
        monitoring.Counter(name + "/more", "", "x", "y", "z")


def test_m2_a_deleted_metric_leaves_the_collection(name):
    counter = monitoring.Counter(name, "")
    counter.get_cell().increase_by(1)
    del counter
    assert name not in monitoring.collect()
    first = monitoring.Counter(name, "")
    first.delete()
    assert name not in monitoring.collect()
    second = monitoring.Counter(name, "")
    first.delete()
    del first
    assert second.get_cell().value() == monitoring.collect()[name].cells[()] == 0


@pytest.mark.parametrize(
    ("kind", "values", "wrong"),
    [
        (monitoring.IntGauge, [0, 5, -(2**63)], 1.5),
        (monitoring.BoolGauge, [False, True, False], "yes"),
        (monitoring.StringGauge, ["", "é", "b"], 1),
    ],
)
def test_m3_a_gauge_holds_the_last_value(name, kind, values, wrong):
    cell = kind(name, "", "label").get_cell("a")
    assert cell.value() == values[0]
    for value in values[1:]:
        cell.set(value)
        assert cell.value() == value and type(cell.value()) is type(value)
    with pytest.raises(TypeError):
        cell.set(wrong)
    assert monitoring.collect()[name].cells == {("a",): values[-1]}


def test_m4_a_sampler_reads_as_a_histogram(name):
    cell = monitoring.Sampler(name, monitoring.ExplicitBuckets([2, 4]), "").get_cell()
    cell.add(1)
    assert cell.value().sum == 1
    cell.add(5)
    found = cell.value()
    assert found.DESCRIPTOR.full_name == "tensorflow.HistogramProto"
    assert (found.sum, found.bucket) == (6, [1, 0, 1])


def test_m5_exponential_buckets_are_tensorflows(name):
    from tensorflow.python.eager import monitoring as theirs

    samplers = [m.Sampler(name, m.ExponentialBuckets(1, 2, 2), "") for m in (monitoring, theirs)]
    cells = [sampler.get_cell() for sampler in samplers]
    for value in 0.5, 1, 5, None:
        assert len({cell.value().SerializeToString() for cell in cells}) == 1
        for cell in cells if value else ():
            cell.add(value)
    found = cells[0].value()
    assert (found.bucket_limit, found.bucket) == ([1, 2, LARGEST], [1, 1, 1])
    assert (found.min, found.max, found.num, found.sum) == (0.5, 5, 3, 6.5)
    assert found.sum_squares == 26.25


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    limits=st.sets(st.integers(-4, 4)).map(sorted),
    values=st.lists(st.integers(-5, 5) | st.sampled_from([0.5, math.inf, -math.inf, LARGEST])),
    repeats=st.sampled_from([1, 300]),
)
def test_m5_each_value_goes_in_the_first_bucket_above_it(limits, values, repeats):
    cell = monitoring.Sampler(f"/test/drawn{next(_numbers)}", limits, "").get_cell()
    for value in values * repeats:
        cell.add(value)
    places = [sum(limit <= value for limit in limits) for value in values * repeats]
    assert cell.value().bucket == [places.count(place) for place in range(len(limits) + 1)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: monitoring.ExplicitBuckets([1, 1]),
        lambda: monitoring.ExplicitBuckets([1, math.nan]),
        lambda: monitoring.ExponentialBuckets(0, 2, 2),
        lambda: monitoring.ExponentialBuckets(1, 1, 2),
        lambda: monitoring.ExponentialBuckets(1, 2, 0),
        lambda: monitoring.ExponentialBuckets(1, 2, 2000),
        lambda: monitoring.Sampler("/test/nan", [1], "").get_cell().add(math.nan),
    ],
)
def test_m5_senseless_buckets_and_values_are_refused(make):
    with pytest.raises(hr.errors.InvalidArgumentError):
        make()


@pytest.mark.parametrize("labels", [(), ("a",)])
def test_m6_a_reader_reports_growth_since_it_was_made(name, labels):
    early = monitoring.CounterReader(name)
    with pytest.raises(hr.errors.NotFoundError, match=name):
        early.read(*labels)
    counter = monitoring.Counter(name, "", *labels)
    assert early.read(*labels) == 0
    counter.get_cell(*labels).increase_by(7)
    reader = monitoring.CounterReader(name)
    counter.get_cell(*labels).increase_by(1)
    assert (reader.read(*labels), reader.read(*labels), early.read(*labels)) == (1, 1, 8)
    counter.delete()
    counter = monitoring.Counter(name, "", *labels)
    counter.get_cell(*labels).increase_by(2)
    assert reader.read(*labels) == 2


def test_m7_duplicates_and_negative_increments_are_refused(name):
    cell = monitoring.Counter(name, "").get_cell()
    with pytest.raises(hr.errors.AlreadyExistsError, match=name):
        monitoring.IntGauge(name, "")
    for amount in -1, 2**63:
        with pytest.raises(hr.errors.InvalidArgumentError, match=name):
            cell.increase_by(amount)
    assert monitoring.collect()[name].cells == {(): 0}


def test_counts_are_exact_from_many_threads(name):
    counter = monitoring.Counter(name, "", "label")
    sampler = monitoring.Sampler(name + "/sizes", [2], "", "label")

    def work():
        for step in range(2000):
            counter.get_cell(str(step % 2)).increase_by(1)
            sampler.get_cell("a").add(step % 4)
            if step % 100 == 0:
                monitoring.collect()

    threads = [threading.Thread(target=work) for _ in range(8)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, threads))
    finally:
        sys.setswitchinterval(interval)
    assert monitoring.collect()[name].cells == {("0",): 8000, ("1",): 8000}
    found = sampler.get_cell("a").value()
    assert (found.bucket, found.sum) == ([8000, 8000], 24000)


def scraped():
    families = text_string_to_metric_families(monitoring.prometheus_text())
    samples = [sample for family in families for sample in family.samples]
    found = {(s.name, *sorted(s.labels.items())): s.value for s in samples}
    assert len(found) == len(samples)
    return found


def test_prometheus_reads_every_kind():
    odd = 'a"b\\c\nd'
    cells = [
        monitoring.Counter("/app/requests", "Two\nlines.", "http-path").get_cell(odd),
        monitoring.IntGauge("/app/queue", "").get_cell(),
        monitoring.BoolGauge("/app/ready", "").get_cell(),
        monitoring.StringGauge("/app/version", "", "value").get_cell("v"),
        monitoring.Sampler("/app/size", [1, 2], "", "le").get_cell("x"),
        monitoring.IntGauge("/app/size/count", "").get_cell(),
        monitoring.Counter("app.requests_total", "").get_cell(),
    ]
    cells[0].increase_by(3)
    for cell, value in zip(cells[1:4], [-4, True, "1.2\udc80"], strict=True):
        cell.set(value)
    for value in 0.5, 1.5, 5:
        cells[4].add(value)
    assert {key: value for key, value in scraped().items() if key[0].startswith("app")} == {
        ("app_requests_total", ("http_path", odd)): 3,
        ("app_requests_2_total",): 0,
        ("app_queue",): -4,
        ("app_ready",): 1,
        ("app_version", ("value", "1.2\\udc80"), ("value_2", "v")): 1,
        ("app_size_bucket", ("le", "1.0"), ("le_2", "x")): 1,
        ("app_size_bucket", ("le", "2.0"), ("le_2", "x")): 2,
        ("app_size_bucket", ("le", "+Inf"), ("le_2", "x")): 3,
        ("app_size_count", ("le_2", "x")): 3,
        ("app_size_sum", ("le_2", "x")): 7,
        ("app_size_count_2",): 0,
    }


def test_a_registry_follows_the_metrics():
    registry = CollectorRegistry(auto_describe=True)
    with monitoring.register_prometheus(registry):
        cell = monitoring.Counter("/app/later", "").get_cell()
        cell.increase_by(2)
        assert registry.get_sample_value("app_later_total") == 2
        assert registry.get_sample_value("headrace_loads_total") is not None
    assert registry.get_sample_value("app_later_total") is None


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    monkeypatch.setitem(sys.modules, "prometheus_client.core", None)
    with pytest.raises(hr.errors.UnimplementedError, match="extra `metrics`"):
        monitoring.prometheus_text()
