"""Image files as inputs."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
GREY = PIXELS[..., 0]
ANY_RGB = [None, None, 3]
UNIT = ("--pixels", 0, 1)


def result(outcome):
    return np.array(outcome.json["y:0"])


@pytest.mark.parametrize("suffix", ["png", "bmp", "webp", "gif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "1"])
def test_every_mode_gives_the_colours_that_a_viewer_shows(echo, mode, suffix):
    image = Image.fromarray(PIXELS).convert(mode)
    image.save(f"x.{suffix}", lossless=True)
    want = np.asarray(image.convert("RGB"))
    np.testing.assert_array_equal(result(echo(f"x.{suffix}", "uint8", ANY_RGB)), want)


def test_a_jpeg_gives_the_pixels_that_tensorflow_decodes(echo):
    Image.fromarray(PIXELS).resize((24, 20)).save("x.JPG")
    want = tf.io.decode_jpeg(Path("x.JPG").read_bytes())
    np.testing.assert_array_equal(result(echo("x.JPG", "uint8", ANY_RGB)), want)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_exif_orientation(echo, name, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(GREY).save(name, exif=exif)
    with Image.open(name) as image:
        want = np.asarray(ImageOps.exif_transpose(image))
    outcome = echo(name, "uint8", [None, None])
    np.testing.assert_allclose(result(outcome), want, atol=0 if name == "x.png" else 3)
    assert ("upright" in outcome.err) == (2 <= orientation <= 8)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_are_kept(echo, channels):
    wide = np.random.default_rng(0).integers(0, 2**16, (5, 6, channels), np.uint16)
    Path("x.png").write_bytes(tf.io.encode_png(wide).numpy())
    got = result(echo("x.png", "float64", [None, None, channels], UNIT))
    np.testing.assert_allclose(got, wide / 65535, rtol=1e-12)


def test_the_range_is_never_guessed(echo):
    Image.fromarray(PIXELS).save("x.png")
    echo("x.png").refuses("--pixels 0 1")
    echo("x.png", "int32").refuses("--pixels")
    echo("x.png", "int8", flags=("--pixels", 0, 255)).refuses("int8")
    echo("x.png", flags=("--pixels", 0, "nan")).refuses("two different")
    echo("1", flags=UNIT).refuses("no input is one")
    got = result(echo("x.png", flags=("--pixels", -1, 1)))
    np.testing.assert_allclose(got, PIXELS / 127.5 - 1, atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "want", "remark"),
    [
        (None, PIXELS, "no batch"),
        ([None, 5, 6, 3], PIXELS[None], "a batch of one"),
        ([1, 3, None, None], PIXELS.transpose(2, 0, 1)[None], "channels first"),
        ([None, 5, 6], (PIXELS @ [0.299, 0.587, 0.114]).round()[None], "made grey"),
    ],
)
def test_the_layout_follows_the_input_and_is_stated(echo, shape, want, remark):
    Image.fromarray(PIXELS).save("x.png")
    outcome = echo("x.png", "uint8", shape)
    assert result(outcome).tolist() == want.tolist()
    assert remark in outcome.err


def test_brackets_make_a_batch(echo):
    Image.fromarray(PIXELS).save("a.png")
    Image.fromarray(PIXELS[::-1]).save("b b.png")
    got = result(echo("[a.png, b b.png]", "uint8", [None, 5, 6, 3]))
    assert got.tolist() == [PIXELS.tolist(), PIXELS[::-1].tolist()]


def test_images_that_are_refused(echo, monkeypatch):
    image = Image.fromarray(PIXELS)
    image.save("x.png")
    echo("x.png", "uint8", [1, 6, 5, 3]).refuses("5 high and 6 wide", "[1, 6, 5, 3]")
    Image.fromarray(np.dstack([PIXELS, GREY])).save("clear.png")
    echo("clear.png", "uint8", ANY_RGB).refuses("transparent")
    image.save("moving.gif", save_all=True, append_images=[ImageOps.flip(image)])
    echo("moving.gif", "uint8").refuses("animation")
    Path("cut.png").write_bytes(Path("x.png").read_bytes()[:70])
    echo("cut.png", "uint8").refuses("damaged")
    Path("page.jpg").write_text("<html>")
    echo("page.jpg", "uint8").refuses("is no PNG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20)
    echo("x.png", "uint8").refuses("more than 20 pixels")
