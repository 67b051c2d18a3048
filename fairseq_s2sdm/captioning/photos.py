"""Opening a photo as a viewer would show it."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fairseq_s2sdm.errors import UserError

# Listed, because Pillow would hand an EPS file to Ghostscript to run.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif"),  # so that they are named as unreadable, and not passed over
)
THUMBNAIL = (320, 320)


def open_photo(path: Path) -> Image.Image:
    """Upright and in RGB, with white behind what is transparent."""
    try:
        with Image.open(path, formats=FORMATS) as opened:
            photo = ImageOps.exif_transpose(opened)
        if photo.mode == "F" or (photo.mode == "I" and opened.format == "TIFF"):
            raise ValueError("it has 32 bits a pixel, which do not say what is white")
        if photo.mode.startswith("I"):  # Pillow clips 16-bit grey at 255
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        white = Image.new("RGBA", photo.size, "white")
        return Image.alpha_composite(white, photo.convert("RGBA")).convert("RGB")
    except Image.UnidentifiedImageError:
        raise UserError(f"{path} is not an image in one of {', '.join(FORMATS)}") from None
    except Exception as error:  # a cut or foreign file fails anywhere in Pillow
        raise UserError(f"{path} cannot be read: {error}") from None


def thumbnail_uri(path: Path) -> str:
    (photo := open_photo(path)).thumbnail(THUMBNAIL)
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
