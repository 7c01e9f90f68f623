import io
import tempfile

import numpy as np
from PIL import Image

from headrace._src.formats import messages
from headrace._src.formats.tensors import to_array
from tests.ops.table import Case, Gradient, Rejects, Scenario, rand, values

SCRATCH = tempfile.TemporaryDirectory()


def plain(summary):
    """A Summary as text, with pixels in place of each PNG file and values of each tensor."""
    summary = messages.Summary.FromString(summary)
    for value in summary.value:
        if value.HasField("image"):
            pixels = Image.open(io.BytesIO(value.image.encoded_image_string))
            value.image.encoded_image_string = pixels.tobytes()
        elif value.HasField("histo"):  # The order of a sum is not defined.
            value.histo.sum = float(f"{value.histo.sum:.9g}")
            value.histo.sum_squares = float(f"{value.histo.sum_squares:.9g}")
        elif value.HasField("tensor"):
            array = to_array(value.tensor)
            value.node_name = f"{array.dtype} {array.shape} {array.tolist()}"
            value.ClearField("tensor")
    return str(summary).encode()


def row(*arguments, **attrs):
    def canonical(summary):
        return [np.array(plain(summary.item()), object)]

    unchecked = Gradient(unchecked="it gives a string")
    return Case(*arguments, canonical=canonical, gradient=unchecked, **attrs)


def one(tag):
    return messages.Summary(value=[{"tag": tag, "simple_value": 1}]).SerializeToString()


def writing(tf):
    """Only which steps fail is compared here. tests/api/test_summary.py compares the files."""
    raw, folder = tf.raw_ops, tempfile.mkdtemp(dir=SCRATCH.name)
    given = {"writer": raw.SummaryWriter(shared_name="logs")}
    settings = {"logdir": folder, "max_queue": 1, "flush_millis": 1000, "filename_suffix": ""}
    return [
        [raw.FlushSummaryWriter(**given)],
        [raw.CreateSummaryFileWriter(**given, **settings)],
        *([each] for each in writes(tf, given["writer"])),
        [raw.WriteRawProtoSummary(**given, step=1, tensor=b"\xff")],
        [raw.FlushSummaryWriter(**given)],
        [raw.CloseSummaryWriter(**given)],
        [raw.WriteScalarSummary(**given, step=1, tag="late", value=1.0)],
    ]


def writes(tf, writer):
    raw, given = tf.raw_ops, {"writer": writer, "step": 7}
    pixels, red = np.linspace(-1, 2, 12, dtype="f").reshape(2, 1, 2, 3), np.uint8([255, 0, 0])
    event = messages.Event(step=3, log_message={"message": "hello"})
    return [
        raw.WriteSummary(**given, tensor=[1, 2], tag="tensor", summary_metadata=b""),
        raw.WriteScalarSummary(**given, tag="scalar", value=2.5),
        raw.WriteHistogramSummary(**given, tag="histogram", values=[1.0, -3.0]),
        raw.WriteImageSummary(**given, tag="image", tensor=pixels, bad_color=red),
        raw.WriteAudioSummary(**given, tag="audio", tensor=pixels[:, 0], sample_rate=8000.0),
        raw.WriteGraphSummary(**given, tensor=messages.GraphDef(version=1).SerializeToString()),
        raw.WriteRawProtoSummary(**given, tensor=[one("a"), one("b")]),
        raw.ImportEvent(writer=writer, event=event.SerializeToString()),
    ]


def named_tensor(tf):
    return [[tf.raw_ops.TensorSummary(tensor=[1, 2], description="d", name="seen")]]


def images(tf, tag, tensor, **attrs):
    """TensorFlow cannot run an op with a tensor attribute eagerly."""
    return tf.function(
        lambda: tf.raw_ops.ImageSummary(tag=tag, tensor=tensor, **attrs), autograph=False
    )()


def old_audio(tf, tag, tensor, **attrs):
    return tf.raw_ops.AudioSummaryV2(tag=tag, tensor=tensor, **attrs)


WITH_GAPS = np.float32([[[[0.5, 1, 2], [np.nan, 9, 9]], [[0, np.inf, 0], [0.25, 0, 1]]]])
METADATA = messages.SummaryMetadata(display_name="shown").SerializeToString()

CASES = [
    row("ScalarSummary", "loss", rand()),
    row("ScalarSummary", ["a", "b"], rand(2)),
    Rejects("ScalarSummary", "loss", rand(2), match="for each tag"),
    row("HistogramSummary", "h", rand(5, 8)),
    row("HistogramSummary", "h", rand(0)),
    row("HistogramSummary", "h", np.float64([0, 1e-12, -1e-12, 1e-30, 1e25, -1e25])),
    Rejects("HistogramSummary", "h", np.float32([1, np.nan]), match="finite"),
    Rejects("HistogramSummary", ["h"], rand(2), match="rank 0"),
    row("ImageSummary", "i", rand(4, 3, 2, 3), oracle=images),
    row("ImageSummary", "i", rand(2, 3, 2, 1, low=0, high=9), max_images=1, oracle=images),
    row("ImageSummary", "i", values(np.zeros((1, 2, 2, 4))), oracle=images),
    row("ImageSummary", "i", WITH_GAPS, oracle=images),
    Rejects("ImageSummary", "i", rand(1, 2, 2, 2), match="channels", oracle=images),
    row("AudioSummaryV2", "a", rand(4, 5), 8000.0),
    row("AudioSummaryV2", "a", rand(2, 5, 2), 22050.4, max_outputs=1),
    Rejects("AudioSummaryV2", "a", rand(2, 5), 0.0, match="sample_rate"),
    row("AudioSummary", "a", rand(2, 5), sample_rate=8000.0, oracle=old_audio),
    row("TensorSummaryV2", "t", rand(2, 3), METADATA),
    Scenario("TensorSummary", named_tensor),
    row("MergeSummary", [one("a"), [one("b"), one("c")], b""]),
    Rejects("MergeSummary", [one("a"), one("a")], match="twice"),
    Rejects("MergeSummary", [b"\xff"], match="serialized Summary"),
    Scenario(
        """SummaryWriter CreateSummaryFileWriter FlushSummaryWriter CloseSummaryWriter WriteSummary
        WriteScalarSummary WriteHistogramSummary WriteImageSummary WriteAudioSummary
        WriteGraphSummary WriteRawProtoSummary ImportEvent""",
        writing,
    ),
]
