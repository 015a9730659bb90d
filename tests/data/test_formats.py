"""Decoding, against Pillow."""

import io
import os
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from probe import Refused, check_damaged_copies, decode, distance, encode, picture

LEVELS = 2
RGB, RGBA = Image.fromarray(picture()), Image.fromarray(picture(channels=4))
DEEP = Image.fromarray(picture()[..., 0].astype(np.uint16) * 250 + 99)


def shown(file: bytes) -> np.ndarray:
    """Upright, with transparency on white and 16-bit values scaled."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode.startswith("I"):
        deep = np.asarray(image)
        grey = np.where(deep == image.info.get("transparency", -1), 255, np.rint(deep / 257))
        return np.repeat(grey[..., None], 3, -1)
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[..., :3]


def bmp(bits: int, compression: int, extra: bytes, pixels: bytes, height=2, header=40) -> bytes:
    colors = len(extra) // 4 if bits <= 8 else 0
    info = struct.pack("<IiiHHIIiiII", header, 6, height, 1, bits, compression, len(pixels), 0, 0, colors, 0) + extra
    return b"BM" + struct.pack("<III", 14 + len(info) + len(pixels), 0, 14 + len(info)) + info + pixels


def tiled_tiff(tile_width=16) -> bytes:
    """16-bit grey, in one tile that is wider than the image."""
    tags = {256: 11, 257: 16, 258: 16, 259: 1, 262: 1, 322: tile_width, 323: 16, 324: 8, 325: 512}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 520) + picture().tobytes()[:512] + struct.pack("<H", 9) + directory + bytes(4)


def samples() -> dict[str, bytes]:
    files = {}

    def add(format, modes, **options):
        for mode in modes.split():
            image = DEEP if mode == "I;16" else (RGBA if "A" in mode else RGB).convert(mode)
            files[f"{format} {mode} {options}"] = encode(image, format, **options)

    for progressive in (False, True):
        add("JPEG", "L CMYK", progressive=progressive)
        for subsampling in range(3):
            add("JPEG", "RGB", progressive=progressive, subsampling=subsampling)
    add("JPEG", "RGB", restart_marker_blocks=2)
    add("JPEG", "RGB", keep_rgb=True)
    add("PNG", "1 L LA P RGB RGBA I;16")
    add("PNG", "L P", transparency=120)
    for lossless in (False, True):
        add("WEBP", "RGB RGBA", lossless=lossless)
    for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"):
        add("TIFF", "1 L LA P RGB RGBA CMYK I;16", compression=compression)
    add("TIFF", "L RGB", compression="jpeg")
    add("TIFF", "1", compression="group4")
    add("TIFF", "RGB", big_tiff=True)
    files["TIFF big-endian"] = encode(Image.fromarray(np.asarray(DEEP).astype(">u2")), "TIFF")
    files["TIFF tiled"] = tiled_tiff()
    add("BMP", "1 L P RGB RGBA")
    add("PPM", "1 L RGB I;16")

    palette, noise = bytes(range(0, 256, 4)), picture().tobytes()
    files["BMP top-down"] = bmp(24, 0, b"", noise[:40], height=-2)
    files["BMP 4 bits"] = bmp(4, 0, palette, noise[:8])
    files["BMP 555"] = bmp(16, 0, b"", noise[:24])
    files["BMP 565"] = bmp(16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), noise[:24])
    files["BMP alpha"] = bmp(32, 3, struct.pack("<IIII", 0xFF0000, 0xFF00, 0xFF, 0xFF000000), noise[:48], header=56)
    files["BMP runs of 8"] = bmp(8, 1, palette, bytes([3, 5, 0, 3, 1, 2, 3, 0, 0, 0, 6, 9, 0, 1]))
    files["BMP runs of 4"] = bmp(4, 2, palette, bytes([2, 0x5A, 0, 4, 0x12, 0x34, 0, 0, 6, 0x9C, 0, 1]))
    files["P1"] = b"P1\n# comment\n3 2\n101\n0 1 0\n"
    files["P2"] = b"P2 2 2 15\n0 5\n10 15\n"
    files["P3"] = b"P3\r\n1 2\r\n1000\r\n0 500 1000 # comment\n 1 2 999\n"
    files["P6 16 bits"] = b"P6 2 2 65535\n" + noise[:24]
    return files


SAMPLES = samples()


def oriented(format: str, orientation: int, image=RGB, **options) -> bytes:
    exif = Image.Exif()
    exif[0x112] = orientation
    return encode(image, format, exif=exif, **options)


@pytest.mark.parametrize("name", SAMPLES)
def test_matches_pillow(name):
    assert distance(decode(SAMPLES[name]), shown(SAMPLES[name])) <= LEVELS


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_turns_upright(format, orientation):
    file = oriented(format, orientation)
    assert distance(decode(file), shown(file)) <= LEVELS


@pytest.mark.parametrize("reduction", [2, 4, 8, 16])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_reduces_as_pillow_does(format, reduction):
    file = encode(picture(160, 240), format)
    image = Image.open(io.BytesIO(file))
    image.draft("RGB", (240 // reduction, 160 // reduction))
    assert distance(decode(file, reduction), image.reduce(image.width * reduction // 240)) <= LEVELS


def assert_regions_match_whole(file: bytes, trials: int):
    random = np.random.default_rng(0)
    for reduction in (1, 2, 4, 8, 16):
        whole = decode(file, reduction)
        for _ in range(trials):
            (top, bottom), (left, right) = (sorted(random.choice(side + 1, 2, False)) for side in whole.shape[:2])
            region = decode(file, reduction, (top, left, bottom - top, right - left))
            assert np.array_equal(region, whole[top:bottom, left:right]), (reduction, top, bottom, left, right)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "options",
    [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"progressive": True}, {"restart_marker_rows": 1}],
    ids=str,
)
def test_a_region_has_the_pixels_of_the_whole(orientation, options):
    assert_regions_match_whole(oriented("JPEG", orientation, picture(203, 275), **options), 25)


@pytest.mark.parametrize("factors", [0x12, 0x31, 0x41, 0x42, 0x24], ids=hex)
def test_a_region_has_the_pixels_of_the_whole_with_rare_subsampling(factors):
    file = bytearray(encode(picture(203, 275), "JPEG", subsampling=0))
    file[file.index(b"\xff\xc0") + 11] = factors  # Pillow cannot write these. The picture is scrambled, but valid.
    assert_regions_match_whole(bytes(file), 25)


def test_damage_within_a_scan_gives_the_same_pixels_in_any_region():
    file = bytearray(encode(picture(203, 275), "JPEG"))
    file[3000:3040] = bytes(40)
    assert_regions_match_whole(bytes(file), 25)


@pytest.mark.parametrize("name", [name for name in SAMPLES if "{" in name])
def test_a_truncated_file_is_refused_whatever_the_region(name):
    file = SAMPLES[name]
    for length in (40, len(file) // 2, len(file) * 3 // 4):
        with pytest.raises(Refused, match="truncated"):
            decode(file[:length], 1, (0, 0, 1, 1))


def test_jpeg_may_lack_its_end_marker_or_have_more_after_it():
    file = encode(RGB, "JPEG")
    assert np.array_equal(decode(file[:-2]), decode(file))
    assert np.array_equal(decode(file + b"a video" * 99), decode(file))


def test_jpeg_borrows_no_tables_from_the_last_file():
    file = encode(RGB, "JPEG")
    decode(file)
    with pytest.raises(Refused, match="Quantization table"):
        decode(file.replace(b"\xff\xdb", b"\xff\xfe"))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_decodes_or_is_refused_with_a_reason(name):
    check_damaged_copies(SAMPLES[name])


def huge_files() -> dict[str, bytes]:
    jpeg, png, tiff = (bytearray(encode(RGB, format)) for format in ("JPEG", "PNG", "TIFF"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    struct.pack_into(">II", png, 16, 2**31 - 1, 2**31 - 1)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for width_or_height_or_strip in (18, 30, tiff.index(struct.pack("<HH", 278, 4)) + 8):
        struct.pack_into("<I", tiff, width_or_height_or_strip, 100_000)
    webp = bytearray(encode(RGB, "WEBP", lossless=True))
    struct.pack_into("<I", webp, 21, 2**28 - 1)
    files = {"JPEG": jpeg, "PNG": png, "TIFF": tiff, "WebP": webp, "BMP": bmp(24, 0, b"", b"", height=2**31 - 1)}
    return {"PNM": b"P6 99999999999 99999999999 255\n"} | {name: bytes(file) for name, file in files.items()}


@pytest.mark.parametrize("name", huge_files())
def test_a_header_over_the_limit_is_refused(name):
    with pytest.raises(Refused, match="over the limit of 256 megapixels"):
        decode(huge_files()[name])


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (b"", "empty"),
        (b"BMW prices, 2020 to 2024", "not an image"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL is not supported"),
        (b"\0\0\0\x14ftypisom\0\0\0\0mp41", "not an image"),
        (tiled_tiff(2**24), "tiles are far larger"),
        (encode(RGB, "WEBP", save_all=True, append_images=[RGB.rotate(9)]), "animated WebP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_a_file_is_instead(file, reason):
    with pytest.raises(Refused, match=reason):
        decode(file)


def public_files() -> dict[str, bytes]:
    if "TACIT_DATA" not in os.environ:
        return {}
    with tarfile.open(Path(os.environ["TACIT_DATA"]) / "formats.tar.xz") as archive:
        members = [member for member in archive if member.name.endswith((".jpg", ".png", ".bmp", ".ppm", ".pgm"))]
        return {member.name: archive.extractfile(member).read() for member in members}


def rare_kind(name: str) -> str | None:
    kinds = {"/ls/": "JPEG-LS", "/lossless_": "lossless JPEG", "_dnl": "DNL", "x12_": "12-bit", "12.jpg": "12-bit"}
    return next((kind for mark, kind in kinds.items() if mark in name and not name.endswith("png")), None)


if PUBLIC := public_files():

    @pytest.mark.parametrize("name", PUBLIC)
    def test_public_file(name):
        if kind := rare_kind(name):
            with pytest.raises(Refused, match=kind):
                decode(PUBLIC[name])
        else:
            assert distance(decode(PUBLIC[name]), shown(PUBLIC[name])) <= LEVELS
            assert_regions_match_whole(PUBLIC[name], 4)
