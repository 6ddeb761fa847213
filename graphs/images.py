"""Image files: PNG, JPEG, TIFF, PGM and PPM, and NumPy's .npy, at their full depth."""

import os
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from .atomic import atomic_write, require_folder
from .errors import BeliefMeshError, FormatError, TooLarge

MAX_PIXELS = 1 << 30
_SMALL, _PIXELS_PER_BYTE = 1 << 24, 1 << 14  # no PNG packs them so tightly
_PILLOW_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pgm": "PPM", ".ppm": "PPM"}
_READ = "PNG", "JPEG", "TIFF", "PPM"
_TIFF_SUFFIXES = ".tif", ".tiff"
_TIFF_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
SUFFIXES = (*_PILLOW_FORMATS, *_TIFF_SUFFIXES, ".npy")


def read_image(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read an image as [H, W] if grey, or else [H, W, channels] with any alpha last.

    The content decides the format. A palette is looked up, and a photo is turned upright.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            # Mapped first, so that a header which overstates the size allocates nothing.
            return np.array(np.load(path, mmap_mode="r"))
        image = _read_deep_tiff(path) if magic[:4] in _TIFF_MAGIC else None
        return _without_repeats(_read_with_pillow(path) if image is None else image)
    except BeliefMeshError:
        raise
    except MemoryError:
        raise TooLarge(f"cannot read {path}: there is not enough memory") from None
    except UnidentifiedImageError:
        raise FormatError(f"{path} is not a PNG, JPEG, TIFF, PGM, PPM or .npy file") from None
    except Exception as error:  # decoders raise every kind of error for a damaged file
        cause = getattr(error, "strerror", None) or error
        raise FormatError(f"cannot read {path}: {cause}") from error


def write_image(path: str | os.PathLike[str], image: ArrayLike) -> None:
    """Write an image atomically, in the format of its suffix. Only JPEG changes any value."""
    path, array = Path(path), np.asarray(image)
    suffix = require_writable(path)
    try:
        with atomic_write(path) as file:
            if suffix == ".npy":
                np.save(file, array, allow_pickle=False)
            elif suffix in _TIFF_SUFFIXES:
                _write_tiff(file, array)
            else:
                _write_whole_numbers(file, array, path)
    except OSError as error:
        raise FormatError(f"cannot write {path}: {error.strerror or error}") from error


def require_writable(path: Path) -> str:
    """Check, before any long work, that an image could go here. Returns the lower-case suffix."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise FormatError(f"cannot write {path}: the name must end in {', '.join(SUFFIXES)}")
    require_folder(path)
    return suffix


def _require_size(path: Path, height: int, width: int, frames: int) -> None:
    if height * width > MAX_PIXELS:
        raise TooLarge(f"{path} is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels")
    if height * width > _SMALL + _PIXELS_PER_BYTE * (size := path.stat().st_size):
        raise TooLarge(
            f"{path} claims {width}x{height} pixels in {size:,} bytes, past the limit of "
            f"{_PIXELS_PER_BYTE:,} a byte; if it is not damaged, save it as PNG"
        )
    if frames > 1:
        raise FormatError(f"{path} holds a stack of {frames} images; save the one to use alone")


def _read_deep_tiff(path: Path) -> NDArray[Any] | None:
    """Read a TIFF with over 8 bits a sample, which Pillow would cut down or refuse; else None."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        frames = series.size // page.size * max(page.imagedepth, page.tiledepth)
        # Decoders make room for a whole tile, and for every channel: four count as one pixel.
        height, width = max(page.imagelength, page.tilelength), max(page.imagewidth, page.tilewidth)
        _require_size(path, height, width * -(-page.samplesperpixel // 4), frames)
        if page.bitspersample <= 8:
            return None
        if page.photometric.name not in ("MINISBLACK", "MINISWHITE", "RGB"):
            raise FormatError(f"{path} is a deep {page.photometric.name} TIFF; save it as RGB")
        image: NDArray[Any] = page.asarray()
        if page.photometric.name == "MINISWHITE" and image.dtype.kind == "u":
            image = 2**page.bitspersample - 1 - image
        return np.moveaxis(image, 0, -1) if page.axes.startswith("S") else image


def _read_with_pillow(path: Path) -> NDArray[Any]:
    # Pillow's own limit, 89 megapixels, is below what users bring.
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_READ) as image:
            _require_size(path, image.height, image.width, 1)
            coding: Any = image.tile[0].args
            if image.format == "PNG" and coding.endswith(";16B") and image.mode != "I;16":
                import imagecodecs  # Pillow would keep only the high 8 bits of these

                return np.asarray(imagecodecs.png_decode(path.read_bytes()))
            if (image.format, image.mode) == ("PPM", "RGB") and coding != "RGB" and coding[1] > 255:
                raise FormatError(f"{path} is a 16-bit colour PPM; save it as PNG or TIFF")
            upright = ImageOps.exif_transpose(image)
            if upright.mode not in ("L", "LA", "RGB", "RGBA", "I", "I;16", "F"):
                upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
            return np.array(upright, np.uint16 if upright.mode == "I" else None)
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _without_repeats(image: NDArray[Any]) -> NDArray[Any]:
    """Drop an alpha that hides nothing, and colour channels that are all the same grey."""
    if image.ndim == 3 and image.shape[2] in (2, 4) and image[..., -1].min() == image.max() > 0:
        image = image[..., :-1]
    if image.ndim == 3 and image.shape[2] in (1, 3) and (image == image[..., :1]).all():
        image = image[..., 0]
    return image


def _write_tiff(file: BinaryIO, array: NDArray[Any]) -> None:
    import tifffile

    colour = array.ndim == 3 and array.shape[2] in (3, 4)
    stored = _narrowest(array) if array.dtype.kind == "i" else array
    tifffile.imwrite(file, stored, photometric="rgb" if colour else "minisblack")


def _write_whole_numbers(file: BinaryIO, array: NDArray[Any], path: Path) -> None:
    kind, array = _PILLOW_FORMATS[path.suffix.lower()], _narrowest(array)
    deep_colour = array.dtype == np.uint16 and array.ndim == 3
    if array.dtype not in (np.uint8, np.uint16) or (deep_colour and kind != "PNG"):
        raise FormatError(f"cannot write {path}: it cannot hold these values; use .tif or .npy")
    if deep_colour:
        import imagecodecs

        file.write(imagecodecs.png_encode(np.ascontiguousarray(array)))
    else:
        Image.fromarray(array).save(file, kind, quality=95)


def _narrowest(array: NDArray[Any]) -> NDArray[Any]:
    """As 8 or 16 bits if that changes no value; 16-bit input stays 16-bit."""
    for dtype in (np.uint16,) if array.dtype == np.uint16 else (np.uint8, np.uint16):
        with np.errstate(invalid="ignore"):
            if np.array_equal(narrow := array.astype(dtype), array):
                return narrow
    return array
