import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import beliefmesh as bm

RNG = np.random.default_rng(0)
GREY, COLOUR = RNG.integers(0, 256, (6, 9), np.uint8), RNG.integers(0, 256, (6, 9, 3), np.uint8)
DEEP, DEEP_COLOUR = (RNG.integers(0, 65536, image.shape, np.uint16) for image in (GREY, COLOUR))


def pillow(image, **settings):
    return lambda path: Image.fromarray(image).save(path, **settings)


def tiff(image, **settings):
    return lambda path: tifffile.imwrite(path, image, **settings)


def raw(data):
    return lambda path: path.write_bytes(data)


def plain_pgm(newline):
    rows = [" ".join(map(str, row)) for row in GREY]
    return newline.join(["P2", "# made by hand", "9 6", "255", *rows, ""]).encode()


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        ("grey.png", pillow(GREY), GREY),
        ("UPPER.PNG", pillow(COLOUR), COLOUR),
        ("misnamed.jpg", pillow(COLOUR, format="PNG"), COLOUR),
        ("opaque.png", pillow(np.dstack([COLOUR, GREY | 255])), COLOUR),
        ("grey as colour.png", pillow(np.dstack([GREY] * 3)), GREY),
        ("bits.png", pillow(GREY > 99), (GREY > 99) * np.uint8(255)),
        ("deep.png", pillow(DEEP), DEEP),
        ("deep colour.png", raw(imagecodecs.png_encode(DEEP_COLOUR)), DEEP_COLOUR),
        ("lzw.tif", pillow(COLOUR, compression="tiff_lzw"), COLOUR),
        ("deep.tif", tiff(DEEP, compression="lzw"), DEEP),
        ("big-endian.tif", tiff(DEEP_COLOUR, byteorder=">"), DEEP_COLOUR),
        ("inverted.tif", tiff(~DEEP, photometric="miniswhite"), DEEP),
        (
            "planes.tif",
            tiff(np.moveaxis(DEEP_COLOUR, 2, 0), photometric="rgb", planarconfig="separate"),
            DEEP_COLOUR,
        ),
        ("float.tif", tiff(GREY / 255), GREY / 255),
        ("grey.pgm", pillow(GREY), GREY),
        ("deep.pgm", raw(b"P5 9 6 65535\n" + DEEP.astype(">u2").tobytes()), DEEP),
        ("plain.pgm", raw(plain_pgm("\n")), GREY),
        ("windows.pgm", raw(plain_pgm("\r\n")), GREY),
        ("colour.ppm", pillow(COLOUR), COLOUR),
        ("array.npy", lambda path: np.save(path, np.asfortranarray(DEEP)), DEEP),
    ],
)
def test_files_are_read_at_their_full_depth(tmp_path, name, write, expected):
    write(tmp_path / name)
    np.testing.assert_array_equal(bm.read_image(tmp_path / name), expected, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_palette_is_looked_up(tmp_path, suffix):
    indexed = Image.fromarray(COLOUR).quantize(64)
    indexed.save(path := tmp_path / f"palette{suffix}")
    colours = np.reshape(indexed.getpalette(), (-1, 3))[np.array(indexed)]
    np.testing.assert_array_equal(bm.read_image(path), colours)


def test_a_photo_is_turned_upright(tmp_path):
    ramp = np.add.outer(8 * np.arange(16), 4 * np.arange(24)).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(ramp).save(tmp_path / "photo.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(bm.read_image(tmp_path / "photo.jpg"), np.rot90(ramp, -1), atol=2)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pgm", ".npy"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
def test_a_truncated_file_is_a_format_error(tmp_path, suffix, kept):
    bm.write_image(path := tmp_path / f"cut{suffix}", RNG.integers(0, 256, (64, 64)))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(bm.FormatError, match=path.name):
        bm.read_image(path)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (raw(b"hello"), "is not a PNG"),
        (raw(b"P6 9 6 65535\n" + DEEP_COLOUR.tobytes()), "16-bit colour PPM"),
        (tiff(np.stack([GREY] * 5), photometric="minisblack"), "stack of 5"),
        (lambda path: np.save(path, np.array([{}])), "Python objects"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, write, message):
    write(tmp_path / "file.npy")
    with pytest.raises(bm.FormatError, match=message):
        bm.read_image(tmp_path / "file.npy")


def test_a_header_that_promises_too_much_is_refused(tmp_path):
    bm.write_image(path := tmp_path / "huge.png", GREY)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 10**6, 10**6)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(bm.TooLarge, match="1000000x1000000"):
        bm.read_image(path)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".npy"])
@pytest.mark.parametrize("image", [GREY, COLOUR, DEEP, DEEP_COLOUR, DEEP.astype(np.int32)])
def test_what_is_written_reads_back(tmp_path, suffix, image):
    bm.write_image(tmp_path / f"out{suffix}", image)
    np.testing.assert_array_equal(bm.read_image(tmp_path / f"out{suffix}"), image)


@pytest.mark.parametrize(("name", "image"), [("out.png", GREY / 7), ("out.jpg", DEEP)])
def test_a_failed_write_leaves_the_old_file(tmp_path, name, image):
    (path := tmp_path / name).write_bytes(b"old")
    with pytest.raises(bm.FormatError, match="cannot write"):
        bm.write_image(path, image)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
