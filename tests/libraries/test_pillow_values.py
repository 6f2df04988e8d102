import io

import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_refused, assert_weighs

from cachecore import memoize

Image = pytest.importorskip("PIL.Image")


def reopened(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return Image.open(file)


def animation():
    frames = [Image.new("L", (2, 2), shade) for shade in (0, 255)]
    return reopened(frames[0], "GIF", save_all=True, append_images=frames[1:])


def test_pixels_palette_and_metadata_count():
    def make():
        plain = [Image.new(mode, (2, 3)) for mode in ("1", "L", "I", "F", "RGB", "HSV", "I;16")]
        paletted = [Image.new("P", (2, 3), colour) for colour in ((255, 0, 0), (0, 0, 255))]
        large = [Image.new("L", (1000, 1000)) for _ in range(2)]
        large[1].putpixel((999, 999), 1)
        turned, noted = Image.new("RGB", (2, 3)), Image.new("RGB", (2, 3))
        turned.getexif()[0x0112] = 6
        noted.info["dpi"] = (72, 72)
        files = [reopened(plain[4], kind) for kind in ("PNG", "JPEG", "TIFF", "GIF")]
        files.append(reopened(turned, "JPEG", exif=turned.getexif()))
        return [*plain, Image.new("L", (3, 2)), *paletted, *large, turned, noted, *files]

    assert_keyed_apart(make)


def test_each_exif_tag_counts_even_if_it_is_not_a_number():
    def make():
        from PIL.TiffImagePlugin import IFDRational

        images = [Image.new("L", (1, 1)) for _ in range(4)]
        for image, terms in zip(images, [(0, 0), (1, 0)], strict=False):
            image.getexif()[0x011A] = IFDRational(*terms)
        images[2].getexif().get_ifd(0x8769)[0x9003] = "2025:01:01 00:00:00"
        return [*images, reopened(images[0], "JPEG", exif=images[0].getexif())]

    assert_keyed_apart(make)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "GIF", "WEBP"])
def test_an_image_may_outlive_its_file(kind, tmp_path):
    def read(loads):
        with Image.open(tmp_path / "image") as image:
            if loads:
                image.load()
            return image

    Image.radial_gradient("L").save(tmp_path / "image", kind)
    cached = memoize(copy=True)(read)
    assert cached(True) is not cached(True)
    assert cached(True).tobytes() == read(True).tobytes()
    assert_one_entry(read(True), read(True))
    assert cached(False).size == (256, 256)
    if kind != "WEBP":  # It reads the whole file at once.
        assert_refused(read(False), "closed before it was loaded")


def test_a_change_in_place_is_seen():
    image, corner = Image.new("L", (1, 1)), memoize(lambda image: image.getpixel((0, 0)))
    assert corner(image) == 0
    image.putpixel((0, 0), 9)
    assert corner(image) == 9


def test_an_animation_is_refused_as_an_argument_and_shared_as_a_result():
    assert_refused(animation(), "several frames")
    assert memoize(copy=True)(animation)().n_frames == 2


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP"])
def test_each_caller_gets_an_image_of_its_own(kind, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "image", kind)
    load, original = memoize(copy=True)(Image.open), Image.open(tmp_path / "image")
    original.load()
    for _ in range(3):
        with load(tmp_path / "image") as image:
            assert (type(image), image.format, image.info) == (type(original), kind, original.info)
            assert image.tobytes() == original.tobytes()
            assert reopened(image, "PNG").size == (4, 4)
            assert 0x010E not in image.getexif()
            image.getexif()[0x010E] = image.info["note"] = "changed"
            image.paste(1, (0, 0, 2, 2))
            image.thumbnail((1, 1))
        image.close()
    original.close()


def test_changing_an_argument_never_changes_a_result():
    array, from_array = np.zeros((1, 1), "u1"), memoize(Image.fromarray)
    image, itself = Image.new("L", (1, 1)), memoize(lambda image: image)
    from_array(array), itself(image)
    array += 1
    image.putpixel((0, 0), 1)
    assert from_array(np.zeros((1, 1), "u1")).getpixel((0, 0)) == 0
    assert itself(Image.new("L", (1, 1))).getpixel((0, 0)) == 0


def test_the_info_of_an_argument_is_parted_from_the_result():
    image, info_of = Image.new("L", (1, 1)), memoize(lambda image: image.info)
    info_of(image)
    image.info["note"] = "changed"
    assert info_of(Image.new("L", (1, 1))) == {}


def test_pixels_are_weighed():
    assert_weighs(Image.new("L", (1000, 1000)), 10**6)
    cached = memoize(max_bytes=20 * 10**6)(lambda shade: Image.new("RGB", (500, 500), shade))
    for shade in range(100):
        cached(shade)
    assert cached.stats().entries == 19
