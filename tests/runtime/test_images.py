import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings, strategies
from PIL import Image, ImageOps

from edgekit.runtime.errors import InputError
from edgekit.runtime.images import decode_image, from_array, jpeg_size, list_images, read_image
from edgekit.runtime.spec import InputSpec

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (330, 200))
JPEG = cv2.imencode(".jpg", RGB)[1].tobytes()


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("spec", [None, InputSpec(40, 40)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_comes_upright(tmp_path, orientation, spec, suffix):
    exif, path = Image.Exif(), tmp_path / f"photo{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(path, exif=exif, quality=95)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))[..., ::-1]
    image = read_image(path, spec)
    assert (image.height, image.width) == upright.shape[:2]
    assert difference(cv2.resize(image.pixels, (image.width, image.height)), upright) < 3


@pytest.mark.parametrize(
    ("spec", "width"),
    [
        (InputSpec(24, 24), 42),
        (InputSpec(50, 50), 83),
        (InputSpec(51, 51), 165),
        (InputSpec(50, 50, resize="crop", crop=0.9), 165),
        (InputSpec(80, 80, resize="letterbox"), 83),
        (InputSpec(101, 101), 330),
        (InputSpec(24, 24, reduce_jpeg=False), 330),
    ],
)
def test_jpeg_is_reduced_only_as_far_as_the_model_allows(spec, width):
    image = decode_image(JPEG, spec)
    assert (image.pixels.shape[1], image.width, image.height) == (width, 330, 200)


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("CMYK", "a.JPG"), ("RGB", "фото 1.webp"), ("P", "a.png")]
)
def test_other_modes_give_the_same_colours(tmp_path, mode, name):
    saved = Image.fromarray(RGB).convert(mode)
    saved.save(tmp_path / name, quality=95)
    expected = np.asarray(saved.convert("RGB"))[..., ::-1]
    assert difference(read_image(tmp_path / name).pixels, expected) < 3


def test_sixteen_bit_grey_is_scaled(tmp_path):
    cv2.imwrite(tmp_path / "a.png", RGB[..., 0].astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").pixels, RGB[..., [0, 0, 0]])


def test_listing_skips_clutter_and_survives_a_loop(tmp_path):
    for name in ["b/x.JPG", "b/._x.JPG", ".DS_Store", "a.png", "notes.txt", ".thumbs/y.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == [str(tmp_path / "a.png"), str(tmp_path / "b/x.JPG")]


@pytest.mark.parametrize("data", [b"", b"<html>", JPEG[:100], JPEG[: len(JPEG) // 2]])
def test_a_broken_file_is_named(tmp_path, data):
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(InputError, match=r"bad\.jpg is not an image, or is cut off"):
        read_image(tmp_path / "bad.jpg")


def test_a_huge_picture_is_refused_from_its_header():
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 30000, 30000)
    with pytest.raises(InputError, match="30000 x 30000 pixels, over the limit"):
        decode_image(header)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.webp", "a.ppm"])
def test_the_limit_holds_for_every_kind(tmp_path, monkeypatch, name):
    Image.fromarray(RGB).save(tmp_path / name)
    assert read_image(tmp_path / name).width == 330
    monkeypatch.setattr("edgekit.runtime.images.MAX_PIXELS", 330 * 200 - 1)
    if name in ("a.jpg", "a.png", "a.tif"):  # a small file of these can unpack to gigabytes
        monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(InputError, match="330 x 200 pixels, over the limit"):
        read_image(tmp_path / name)


def test_a_float_array_is_refused():
    with pytest.raises(InputError, match="must be uint8"):
        from_array(np.zeros((4, 4, 3)))


@settings(derandomize=True, deadline=None, database=None)
@given(strategies.binary(max_size=200), strategies.integers(0, 300))
def test_jpeg_size_skips_any_comment_and_never_misreads_a_cut_header(comment, cut):
    data = JPEG[:2] + b"\xff\xfe" + struct.pack(">H", len(comment) + 2) + comment + JPEG[2:]
    assert jpeg_size(data) == (330, 200)
    assert jpeg_size(data[:cut]) in (None, (330, 200))
