"""Opening any ordinary picture as upright 8-bit RGB."""

import io
import threading
import warnings

import numpy as np
from PIL import Image, ImageOps

from fairattn.errors import FairattnError, first_line

DECODING = 3  # part of the key of cached features; it rises when a file comes to give other pixels
WITHOUT_ALPHA = "without alpha"  # in a picture's `info`: its colours with the transparency dropped, not made white
MAX_PIXELS = 150_000_000
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
# Pillow hands some other formats, such as EPS, to a program that runs what is in the file.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_FILTERS = threading.Lock()  # all threads share the warning filters


class BrokenImageError(FairattnError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(
            f"Cannot read the image {name}: {reason}. Replace it, or leave broken images out with "
            "data.skip_broken_images=true (outside `train`, --skip-broken)."
        )
        self.reason = reason


def is_image_name(name: str) -> bool:
    parts = name.replace("\\", "/").split("/")
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in parts)
    return name.casefold().endswith(SUFFIXES) and not hidden


def open_image(content: bytes, name: str, size: int | None = None) -> Image.Image:
    """Decode a picture. Given the `size` it will shrink to, a large JPEG is decoded at no less than twice that."""
    Image.init()
    try:
        with _FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(io.BytesIO(content), formats=[kind for kind in _FORMATS if kind in Image.OPEN])
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        if size is not None:
            image.draft(None, (2 * size, 2 * size))
        return to_rgb(image)
    except Image.UnidentifiedImageError:
        raise BrokenImageError(name, "it is not a JPEG, PNG, BMP, GIF, TIFF, WebP, PPM or AVIF picture") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, Image.DecompressionBombError) as error:
        raise BrokenImageError(name, first_line(error)) from error


def to_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion clips these at 255
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        # A file does not say how many of its bits are used, and an X-ray often fills only 12 of 16.
        depths = (1, 8, 10, 12, 14, 16) if image.mode == "F" else (8, 10, 12, 14, 16)
        white = next((2**bits - 1 for bits in depths if levels.max() <= 2**bits - 1), levels.max())
        image = Image.fromarray((levels * 255 / white).round().clip(0, 255).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    layers = image.convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), layers).convert("RGB")
    on_white.info[WITHOUT_ALPHA] = layers.convert("RGB")
    return on_white
