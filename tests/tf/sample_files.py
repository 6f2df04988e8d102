"""Files for the ops and programs to read. The images are committed, since encoders change.

To write those anew, and then record again: `python tests/tf/sample_files.py`.
"""

import io
import struct
import wave
import zlib
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "tf"


def needs_codecs():
    pytest.importorskip("simplejpeg")
    return pytest.importorskip("PIL.Image")


def images():
    return {path.name: path.read_bytes() for path in sorted((FIXTURES / "images").iterdir())}


def wav(samples, rate=16000, width=2):
    samples = np.asarray(samples, f"<i{width}").reshape(len(samples), -1)
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return buffer.getvalue()


def png(width, height, depth, color_type, rows):
    """Written by hand, for what Pillow can't write."""

    def chunk(name, content):
        checksum = zlib.crc32(name + content)
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def photo(rng, height, width):
    """Smooth shapes with some grain."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / rng.uniform(2, 9) + y / rng.uniform(2, 9)) for _ in range(3)]
    return (np.stack(waves, -1) * 110 + 118 + rng.integers(20, size=(height, width, 3))).astype(
        "u1"
    )


def write_images():
    from PIL import Image, PngImagePlugin

    rng, folder = np.random.default_rng(0), FIXTURES / "images"
    large, small = (Image.fromarray(photo(rng, *size)) for size in ((37, 50), (6, 7)))
    alpha = small.convert("RGBA")
    alpha.putalpha(Image.fromarray(rng.integers(256, size=(6, 7), dtype=np.uint8)))
    palette, gamma = small.quantize(8), PngImagePlugin.PngInfo()
    gamma.add(b"gAMA", struct.pack(">I", 45455))
    frames = {"save_all": True, "append_images": [small.rotate(180)]}
    for name, image, options in [
        ("color.jpg", large, {}),
        ("full.jpg", large.crop((0, 0, 17, 9)), {"subsampling": 0}),
        ("progressive.jpg", large.crop((0, 0, 21, 18)), {"progressive": True}),
        ("grey.jpg", small.convert("L"), {}),
        ("cmyk.jpg", Image.frombytes("CMYK", alpha.size, alpha.tobytes()), {}),
        ("color.png", small, {}),
        ("gamma.png", small, {"pnginfo": gamma}),
        ("keyed.png", small, {"transparency": small.getpixel((1, 1))}),
        ("alpha.png", alpha, {}),
        ("grey.png", small.convert("L"), {}),
        ("grey-alpha.png", alpha.convert("LA"), {}),
        ("bits.png", small.convert("1"), {}),
        ("palette.png", palette, {}),
        ("palette-alpha.png", palette, {"transparency": bytes([0, 128, 255, 7])}),
        ("color.bmp", small, {}),
        ("grey.bmp", small.convert("L"), {}),
        ("still.gif", palette, {}),
        ("clear.gif", palette, {"transparency": 2}),
        ("moving.gif", small, frames),
        ("color.webp", small, {}),
        ("alpha.webp", alpha, {"lossless": True}),
    ]:
        image.save(folder / name, **options)
    for name, color_type, channels in (("grey-16", 0, 1), ("color-16", 2, 3), ("alpha-16", 4, 2)):
        rows = [rng.bytes(2 * 5 * channels) for _ in range(4)]
        (folder / f"{name}.png").write_bytes(png(5, 4, 16, color_type, rows))
    (folder / "grey-2.png").write_bytes(png(4, 2, 2, 0, [b"\x1b", b"\xe4"]))


if __name__ == "__main__":
    write_images()
