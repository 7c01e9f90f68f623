"""tests/v1/test_feeding.py has the records of each format."""

from tests.ops.cases.queues import methods
from tests.ops.table import Scenario

READERS = {
    "IdentityReader": {},
    "WholeFileReader": {},
    "TextLineReader": {"skip_header_lines": 2},
    "TFRecordReader": {},  # This file is not one, so each read fails.
    "FixedLengthRecordReader": {"header_bytes": 3, "record_bytes": 7, "hop_bytes": 2},
}
METHODS = ["Read", "ReadUpTo", "NumRecordsProduced", "NumWorkUnitsCompleted", "Reset"]


def reading(maker):
    def build(tf):
        fill = methods(tf, "FIFOQueue", "V2", [tf.string])
        steps = [fill("EnqueueMany", [__file__] * 2), fill("Close")]
        reader = getattr(tf.raw_ops, f"{maker}V2")(**READERS[maker])

        def step(name, **given):
            if name.startswith("Read"):
                given["queue_handle"] = steps[1][0].inputs[0]
            op = getattr(tf.raw_ops, f"Reader{name}V2")
            return tf.nest.flatten(op(reader_handle=reader, **given))

        counts = step("NumRecordsProduced") + step("NumWorkUnitsCompleted")
        reads = [step("Read"), step("ReadUpTo", num_records=3), counts]
        return [*steps, *reads, step("Reset"), counts, step("Read")]

    names = [maker, *(f"Reader{name}" for name in METHODS)]
    return Scenario(" ".join(f"{name}V2" for name in names), build)


CASES = list(map(reading, READERS))
