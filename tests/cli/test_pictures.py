"""A picture is read with its full depth, bands and pages, or refused; and what is written reads back."""

import os
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageCms, ImageOps

from examples import grade_photo
from fusegl.cli import outputs, values
from fusegl.cli.mistakes import Mistake
from tests.cases.files import CASES
from tests.cases.files import _samples as samples
from tests.cli.test_commands import folder, succeed  # noqa: F401

GREY, RGB, RGBA = samples("u1", 9, 11), samples("u1", 9, 11, 3), samples("u1", 9, 11, 4)
DEEP, STACK = samples("u2", 9, 11, 3), samples("u2", 10, 9, 11)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def assert_reads(name, want):
    np.testing.assert_array_equal(values.parse(name).pixels, want, strict=True)


def assert_refused(name, cause):
    with pytest.raises(Mistake, match=f"can't read {name}: .*{cause}"):
        values.parse(name)


def write_pages(*pages):
    """Each is an array and its options."""
    with tifffile.TiffWriter("a.tif") as writer:
        for array, options in pages:
            writer.write(array, **{"metadata": None} | options)


@pytest.mark.parametrize("name", CASES)
def test_files_as_libraries_save_them(succeed, name):
    Path("same.py").write_text("def same(x): return x['image'] if isinstance(x, dict) else x")
    path, want = CASES[name](".")
    succeed(f"run same.py:same '{path}' -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), want, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "predictor": True, "byteorder": ">"},
        {"compression": "packbits", "bigtiff": True, "metadata": None},
        {"compression": "zstd", "tile": (16, 16), "bigtiff": True, "byteorder": ">"},
    ],
)
def test_tiff_encodings(dtype, options):
    tifffile.imwrite("a.tif", want := samples(dtype, 5, 9, 11), **options)
    assert_reads("a.tif", want)


@pytest.mark.parametrize(
    ("stored", "options", "want"),
    [
        (GREY > 99, {"photometric": "minisblack"}, (GREY > 99) * np.uint8(255)),
        (GREY > 99, {"photometric": "miniswhite"}, (GREY <= 99) * np.uint8(255)),
        (GREY >> 4, {"bitspersample": 4}, (GREY >> 4) * 17),
        (STACK[0] >> 4, {"bitspersample": 12, "photometric": "miniswhite"}, 4095 - (STACK[0] >> 4)),
        (GREY, {"colormap": samples("u2", 3, 256)}, samples("u2", 3, 256).T[GREY]),
        (GREY, {"colormap": samples("u1", 3, 256) * np.uint16(257)}, samples("u1", 3, 256).T[GREY]),
        (STACK, {"photometric": "minisblack", "planarconfig": "separate"}, np.moveaxis(STACK, 0, -1)),
        (STACK, {"photometric": "minisblack", "planarconfig": "contig"}, STACK),
        (STACK, {"volumetric": True, "tile": (16, 16, 16)}, STACK),
        (STACK, {"truncate": True}, STACK),
        (STACK[:1], {}, STACK[:1]),
        (STACK.reshape(2, 5, 9, 11), {"imagej": True}, STACK.reshape(2, 5, 9, 11)),
        (STACK.reshape(2, 5, 9, 11), {"ome": True}, STACK.reshape(2, 5, 9, 11)),
        (RGBA[..., :2], {"extrasamples": ["unassalpha"]}, RGBA[..., [0, 0, 0, 1]]),
        (np.uint8([[[10, 20, 51, 51]]]), {"extrasamples": [1]}, np.uint8([[[50, 100, 255, 51]]])),
        (RGBA, {"photometric": "separated"}, np.array(Image.frombytes("CMYK", (11, 9), RGBA).convert("RGB"))),
        (RGB * 0 + 90, {"compression": "jpeg"}, RGB * 0 + 90),
    ],
)
def test_tiff_layouts(stored, options, want):
    tifffile.imwrite("a.tif", stored, **options)
    assert_reads("a.tif", want)


@pytest.mark.parametrize("metadata", [None, {}])
def test_tiff_pages_keep_their_order_and_their_own_tags(metadata):
    pages = [(page, {"metadata": metadata}) for page in STACK]
    pages[3] = ~STACK[3], {"photometric": "miniswhite", "compression": "lzw", "metadata": metadata}
    write_pages(*pages)
    assert_reads("a.tif", STACK)


@pytest.mark.parametrize("metadata", [None, {}])
def test_tiff_thumbnails_and_pyramids_are_left_out(metadata):
    small = RGB[::2, ::2], {"subfiletype": 1, "metadata": metadata}
    for pages in [small, (RGB, {})], [(RGB, {}), small], [(RGB, {"subifds": 1}), small]:
        write_pages(*((array, options | {"metadata": metadata}) for array, options in pages))
        assert_reads("a.tif", RGB)


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("other", [GREY[:5], GREY[::2, ::2], STACK[0], RGB])
def test_tiff_pages_that_differ(metadata, other):
    write_pages((GREY, {"metadata": metadata}), (other, {"metadata": metadata}))
    assert_refused("a.tif", "pages differ")


@pytest.mark.parametrize("mode", ["YCbCr", "LAB"])
def test_tiffs_in_other_colour_spaces(mode):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(RGB).convert(mode).save("a.tif", compression="tiff_lzw", exif=exif)
    assert np.abs(values.parse("a.tif").pixels.astype(int) - RGB[::-1, ::-1]).mean() < 3


def test_tiffs_that_would_be_misread():
    tifffile.imwrite("a.tif", GREY.astype("f4"), photometric="miniswhite")
    assert_refused("a.tif", "MINISWHITE")
    write_pages(*((page, {}) for page in STACK))
    with tifffile.TiffFile("a.tif") as stored:
        os.truncate("a.tif", stored.pages[4].offset)
    assert_refused("a.tif", "cut short")


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp", "a.avif", "a.jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(name, exif=exif)
    with Image.open(name) as stored:
        want = np.array(ImageOps.exif_transpose(stored))
    got = values.parse(name).pixels
    assert got.shape == want.shape
    assert np.abs(got.astype(int) - want).mean() < 15 * (name == "a.avif") + 1e-9  # decoders smooth apart


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(
    ("mode", "stored", "bands"),
    [("L", DEEP[..., :1], 0), ("LA", DEEP[..., :2], [0, 0, 0, 1]), ("RGBA", samples("u2", 9, 11, 4), ...)],
)
def test_16_bit_png(capfd, mode, stored, bands, interlace):
    png.from_array(stored.reshape(9, -1).tolist(), f"{mode};16", {"interlace": interlace}).save("a.png")
    assert_reads("a.png", stored[:, :, bands])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_grey_png_with_a_transparent_level(bits):
    with open("a.png", "wb") as file:
        png.Writer(2, 1, greyscale=True, bitdepth=bits, transparent=0).write(file, [[0, 2**bits - 1]])
    assert_reads("a.png", np.array([[[0] * 4, [-1] * 4]]).astype("u2" if bits == 16 else "u1"))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.gif", {}), ("a.png", {}), ("a.png", {"default_image": True}), ("a.webp", {"lossless": True})],
)
def test_animations(name, options):
    frames = samples("u1", 3, 9, 11, 3)
    first, *others = map(Image.fromarray, frames)
    first.save(name, save_all=True, append_images=others, **options)
    assert_reads(name, frames[1:] if options.get("default_image") else frames)


def test_a_cameras_preview_is_left_out_and_a_stereo_pair_is_not():
    photo = Image.new("RGB", (11, 9))
    for other, shape in (photo.resize((4, 3)), (9, 11, 3)), (photo, (2, 9, 11, 3)):
        photo.save("a.jpg", "MPO", save_all=True, append_images=[other])
        assert_reads("a.jpg", np.zeros(shape, "u1"))


@pytest.mark.parametrize(
    ("encode", "want", "options"),
    [
        (imagecodecs.apng_encode, samples("u2", 2, 9, 11, 3), {}),
        (imagecodecs.jpeg2k_encode, DEEP, {"reversible": True}),
        (imagecodecs.jpeg2k_encode, samples("i2", 9, 11), {"reversible": True}),
        (imagecodecs.jpeg2k_encode, STACK[0] >> 4, {"bitspersample": 12, "codecformat": "j2k"}),
        (imagecodecs.avif_encode, DEEP >> 6, {"bitspersample": 10, "level": 100}),
        (imagecodecs.avif_encode, samples("u2", 2, 9, 11, 3) >> 4, {"bitspersample": 12, "level": 100}),
        (imagecodecs.tiff_encode, DEEP, {}),
    ],
)
def test_deep_pictures_under_any_suffix(encode, want, options):
    Path("a.jpg").write_bytes(encode(want, **options))
    assert_reads("a.jpg", want)


def test_depths_that_would_be_lost():
    Image.fromarray(RGB).save("a.sgi", bpc=2)
    assert_refused("a.sgi", "full depth")
    Path("a.jpg").write_bytes(imagecodecs.jpeg8_encode(DEEP >> 4, bitspersample=12))
    assert_refused("a.jpg", "depth")


@pytest.mark.parametrize(
    ("content", "want"),
    [
        (b"P5 11 9 1023\n" + (STACK[0] >> 6).astype(">u2").tobytes(), STACK[0] >> 6),
        (b"P6\n# a note\n11 9\n65535\n" + DEEP.astype(">u2").tobytes(), DEEP),
        (b"P5 2 1 100\n \n", np.uint8([[32, 10]])),
        (b"P2 2 1 4095\n7 # a note\n4000\n", np.uint16([[7, 4000]])),
        (b"P1 3 1\n1 0 1\n", np.uint8([[0, 255, 0]])),
        (b"P4 3 1\n\xa0", np.uint8([[0, 255, 0]])),
        (b"Pf\n1 2\n-1.0\n" + struct.pack("<2f", 1.5, -7), np.float32([[-7], [1.5]])),
        (b"PF\n1 1\n1.0\n" + struct.pack(">3f", 1, 2, 3), np.float32([[[1, 2, 3]]])),
        (b"P7\nWIDTH 11\nHEIGHT 9\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n" + RGBA.tobytes(), RGBA),
    ],
    ids=lambda each: each[:2].decode() if isinstance(each, bytes) else "",
)
def test_netpbm(content, want):
    Path("a.pnm").write_bytes(content)
    assert_reads("a.pnm", want)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"P5 2 1 255\nab" * 2, "more follows"), (b"P2 1 1 9\n7\n" * 2, "P2"), (b"P5 9 9 255\nab", "cut short")],
)
def test_netpbm_that_is_not_one_picture(content, cause):
    Path("a.pgm").write_bytes(content)
    assert_refused("a.pgm", cause)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyUserWarning")
@pytest.mark.parametrize("size", [100, 2880 + 9, 2 * 2880 + 100, 3 * 2880])
def test_fits_that_is_cut_short(size):
    fits.HDUList([fits.PrimaryHDU(GREY), fits.ImageHDU(GREY)]).writeto("a.fits")
    os.truncate("a.fits", size)
    assert_refused("a.fits", "cut short or damaged")


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_that_is_cut_short(name):
    Image.fromarray(RGB).save(name, save_all=True, append_images=[Image.fromarray(~RGB)])
    size = os.path.getsize(name)
    for eighths in range(7, 0, -1):
        os.truncate(name, size * eighths // 8)
        assert_refused(name, "cut short or damaged")


def test_a_png_is_read_as_stored_whatever_its_significant_bits():
    with open("a.png", "wb") as file:
        png.Writer(2, 1, greyscale=True, bitdepth=10).write(file, [[0, 1023]])
    assert_reads("a.png", np.uint16([[0, 65535]]))


def test_tifffile_tags_booleans_so_that_true_is_black():
    tifffile.imwrite("a.tif", GREY > 99)
    assert_reads("a.tif", (GREY <= 99) * np.uint8(255))


@pytest.mark.parametrize("want", [samples("i2", 9, 11), STACK, samples("f8", 9, 11), samples("i4", 9, 11)])
def test_fits(want):
    fits.writeto("a.fits", want)
    assert_reads("a.fits", want)
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(want), fits.BinTableHDU()]).writeto("b.fits")
    assert_reads("b.fits", want)


def test_fits_that_is_scaled_compressed_or_several():
    scaled = fits.PrimaryHDU(np.float32([[10, 10.5]]))
    scaled.scale("int16", bscale=0.5, bzero=10)
    scaled.writeto("a.fits")
    assert_reads("a.fits", np.float32([[10, 10.5]]))
    fits.HDUList([fits.PrimaryHDU(), *map(fits.CompImageHDU, STACK)]).writeto("b.fits")
    assert_reads("b.fits", STACK)
    fits.HDUList([fits.PrimaryHDU(GREY), fits.ImageHDU(STACK[0])]).writeto("c.fits")
    assert_refused("c.fits", "pages differ")


def test_a_declared_size_is_refused_before_decoding():
    tifffile.imwrite("a.tif", GREY, metadata=None, compression="zlib", rowsperstrip=9)
    with tifffile.TiffFile("a.tif", mode="r+") as stored:
        for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
            stored.pages[0].tags[tag].overwrite(50_000)
    Path("a.pgm").write_bytes(b"P5 50000 50000 255\nab")
    first, *others = (Image.new("P", (1, 1), (n, 0, 0)) for n in range(200))
    first.save("a.gif", save_all=True, append_images=others)
    with open("a.gif", "r+b") as file:
        file.write(b"GIF89a" + struct.pack("<2H", 4000, 4000))
    for name in "a.tif", "a.pgm", "a.gif":
        assert_refused(name, "more than the .* that one array may hold")


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(9, 11), (3, 3), (9, 11, 2), (9, 11, 4), (3, 9, 11), (2, 1, 9, 11, 3)])
def test_tiff_holds_any_result(dtype, shape):
    outputs.save("a.tif", {"x": (want := samples(dtype, *shape))}, [])
    assert_reads("a.tif", want)


@pytest.mark.parametrize(
    ("name", "want"),
    [
        *[("a.png", each) for each in (GREY, RGB[::-1, ::2], RGBA, DEEP, samples("u2", 9, 11, 4))],
        *[("a.webp", each) for each in (RGB, RGBA * np.uint8([1, 1, 1, 0]))],
        *[("a.bmp", each) for each in (GREY, RGB)],
    ],
)
def test_what_is_written_reads_back(name, want):
    outputs.save(name, {"x": want}, [])
    assert_reads(name, want)


@pytest.mark.parametrize(("name", "array"), [("a.png", STACK), ("a.png", RGB[..., :2]), ("a.webp", DEEP)])
def test_what_would_be_lost_is_not_written(name, array):
    with pytest.raises(Mistake, match=r"use .*\.tif"):
        outputs.save(name, {"x": array}, [])


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("result", ["b.jpg", "b.png", "b.tif", "b.webp"])
def test_a_colour_profile_is_kept(succeed, source, result):
    Image.fromarray(RGB).save(source, icc_profile=PROFILE)
    succeed(f"run m.py:same {source} -o {result}")
    with Image.open(result) as saved:
        assert saved.info["icc_profile"] == PROFILE


def test_a_profile_is_kept_only_where_it_applies(succeed):
    Path("green.py").write_text("def green(x): return x[..., 1]")
    tifffile.imwrite("a.tif", DEEP, iccprofile=PROFILE)
    succeed("run m.py:same a.tif -o same.png")
    succeed("run green.py:green a.tif -o green.png")
    assert_reads("same.png", DEEP)
    assert [values.parse(name).profile for name in ("same.png", "green.png")] == [PROFILE, None]


@pytest.mark.parametrize("extras", [[0], [2], [0] * 5])
def test_bands_stay_what_they_were(succeed, extras):
    photometric, colours = ("rgb", 3) if len(extras) == 1 else ("minisblack", 1)
    bands = samples("u1", 9, 11, colours + len(extras))
    tifffile.imwrite("a.tif", bands, photometric=photometric, extrasamples=extras, planarconfig="contig")
    succeed("run m.py:same a.tif -o b.tif")
    with tifffile.TiffFile("b.tif") as saved:
        assert [list(page.extrasamples) for page in saved.pages] == [extras]


def test_the_demo_keeps_a_profile_and_refuses_what_it_would_misread():
    Image.fromarray(RGB).save("a.png", icc_profile=PROFILE)
    grade_photo.save(Path("b.webp"), *grade_photo.load("a.png"))
    assert_reads("b.webp", RGB)
    assert values.parse("b.webp").profile == PROFILE
    for array in STACK, GREY.astype("f4"):
        tifffile.imwrite("a.tif", array)
        with pytest.raises(ValueError, match="fusegl run"):
            grade_photo.load("a.tif")
