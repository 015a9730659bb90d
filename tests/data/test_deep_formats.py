"""Deep pixels, bands and cameras' raw files, against tifffile and Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image
from probe import SAMPLE_TYPES, Refused, decode, distance, encode, picture, stored_bands

RGB = picture()
GREY = RGB[..., 0]
BANDS = picture(channels=13).astype(np.uint16) * 16 + np.arange(13, dtype=np.uint16)
PLANES = BANDS.transpose(2, 0, 1)
GDAL_NO_DATA = 42113


def tiff(*pages, file=None, **options) -> bytes:
    """Each page is an array, or an array and options of its own."""
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, **(file or {})) as writer:
        for page in pages:
            array, own = page if isinstance(page, tuple) else (page, {})
            writer.write(array, **(options | own))
    return stream.getvalue()


def bare_tiff(data: bytes, tags: dict[int, int], order="<") -> bytes:
    """One strip of grey, for what tifffile will not write."""
    tags = {259: 1, 262: 1, 273: 8, 279: len(data)} | tags
    entries = b"".join(struct.pack(order + "HHII", tag, 4, 1, value) for tag, value in sorted(tags.items()))
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8 + len(data))
    return start + data + struct.pack(order + "H", len(tags)) + entries + bytes(4)


def png16(samples: np.ndarray, transparent=()) -> bytes:
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    height, width, count = samples.shape
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][count - 1], 0, 0, 0))
    header += chunk(b"tRNS", np.array(transparent, ">u2").tobytes()) if len(transparent) else b""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def every_band(file: bytes, *arguments, ranges=()) -> np.ndarray:
    count = stored_bands(file)[0]
    return decode(file, *arguments, bands=range(count), stored=count, ranges=ranges)


def levels(samples, low, high) -> np.ndarray:
    return np.atleast_3d(np.clip((np.asarray(samples, np.float64) - low) / (high - low), 0, 1) * 65535)


def assert_rounds(found, exact):
    assert distance(found, exact) <= 0.5001


def noise(dtype: str, shape) -> tuple[np.ndarray, tuple[float, float]]:
    """Samples, and a range that clamps a few of them."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 30, shape).astype(dtype), (-60.5, 70.25)
    low, high = max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40)
    return random.integers(low, high, shape, dtype, endpoint=True), (low + (high - low) / 9, high - (high - low) / 7)


# ---- Samples ----

STORAGE = {
    "strips": {"rowsperstrip": 7},
    "tiles": {"tile": (16, 32)},
    "deflate": {"compression": "zlib", "rowsperstrip": 16},
    "big-endian": {"file": {"byteorder": ">"}, "compression": "zlib", "tile": (32, 16)},
    "BigTIFF": {"file": {"bigtiff": True}},
}


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("dtype", [*SAMPLE_TYPES, "float16", "int64", "uint64"])
def test_reads_every_type_of_sample(dtype, planar):
    samples, span = noise(dtype, (45, 67, 5))
    stored = samples if planar == "contig" else samples.transpose(2, 0, 1)
    for options in STORAGE.values():
        file = tiff(stored, photometric="minisblack", planarconfig=planar, **options)
        assert_rounds(every_band(file, ranges=[span]), levels(samples, *((0, 255) if dtype == "uint8" else span)))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["uint16", "int16", "int32"])
def test_undoes_the_predictor(dtype, order):
    samples, span = noise(dtype, (45, 67, 3))
    file = tiff(samples, file={"byteorder": order}, photometric="rgb", compression="zlib", predictor=True)
    assert_rounds(every_band(file, ranges=[span]), levels(samples, *span))


def test_undoes_the_predictor_of_floats():
    samples, span = noise("float32", (45, 67))
    file = encode(samples, "TIFF", compression="tiff_lzw", tiffinfo={317: 3})
    assert tifffile.TiffFile(io.BytesIO(file)).pages[0].predictor == 3
    assert_rounds(every_band(file, ranges=[span]), levels(samples, *span))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [1, 2, 3, 4, 7, 10, 12, 14, 20, 24, 31])
def test_unpacks_any_width(bits, order):
    samples = np.random.default_rng(0).integers(0, 2**bits, (5, 7, 3))
    if bits == 24:
        data = b"".join(int(sample).to_bytes(3, "little" if order == "<" else "big") for sample in samples.flat)
    else:
        data = np.packbits((samples[..., None] >> np.arange(bits)[::-1] & 1).reshape(5, -1), axis=1).tobytes()
    tags = {256: 7, 257: 5, 258: bits, 277: 3}
    assert_rounds(every_band(bare_tiff(data, tags, order)), levels(samples, 0, 2**bits - 1))
    half = 2 ** (bits - 1)
    signed = every_band(bare_tiff(data, tags | {339: 2}, order), ranges=[(-half, half)])
    assert_rounds(signed, levels((samples ^ half) - half, -half, half))


def test_32_bit_integers_lose_nothing():
    low = 4_000_000_000
    file = tiff(BANDS[..., 0].astype(np.uint32) + low)
    assert np.array_equal(every_band(file, ranges=[(low, low + 65535)]), BANDS[..., :1])


@pytest.mark.parametrize(
    ("samples", "span"),
    [
        (GREY.astype(np.uint16) * 16, (0, 4095)),
        (GREY.astype(np.uint16) * 4, (0, 1023)),
        (GREY.astype(np.uint16) * 257, (0, 65535)),
        (GREY.astype(np.int16) * 16 - 1024, (-1024, 3071)),
        (GREY.astype(np.float32) / 255, (0, 1)),
        (GREY.astype(np.float32), (0, 255)),
        (GREY, (29000, 31000)),
    ],
)
def test_a_deep_picture_is_the_8_bit_one_it_was_made_from(samples, span):
    assert np.array_equal(decode(tiff(samples), ranges=[span]), np.dstack([GREY] * 3))


def test_each_band_may_have_its_own_range():
    file = tiff(PLANES)
    found = decode(file, bands=[12, 0, 12], stored=13, ranges=[(0, 4095), (100, 900), (2000, 3000)])
    wanted = levels(PLANES[12], 0, 4095), levels(PLANES[0], 100, 900), levels(PLANES[12], 2000, 3000)
    assert_rounds(found, np.dstack(wanted))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_signed_and_floating_samples_need_a_range(dtype):
    file = tiff(GREY.astype(dtype))
    assert stored_bands(file, verify=True) == (1, False, dtype)
    with pytest.raises(Refused, match="--pixel-range"):
        decode(file)


def test_min_is_white_is_inverted_within_the_range():
    file = tiff(PLANES[0], photometric="miniswhite")
    assert_rounds(every_band(file, ranges=[(0, 4095)]), 65535 - levels(PLANES[0], 0, 4095))


@pytest.mark.parametrize(
    ("dtype", "value", "tag"),
    [
        ("float32", np.nan, None),
        ("float32", np.inf, None),
        ("float16", np.inf, "nan"),
        ("float32", 1234.56, "1234.56"),
        ("float32", np.finfo("f4").max, "3.40282e+38"),
        ("uint16", 65535, "65535"),
        ("int16", 9999, " 9999 "),
    ],
)
def test_no_data_is_black(dtype, value, tag):
    samples = GREY.astype(dtype)
    samples[5:20, 9:30] = value
    file = tiff(samples, extratags=[(GDAL_NO_DATA, "s", 0, tag)] if tag else [])
    wanted = levels(GREY, -10, 300)
    wanted[5:20, 9:30] = 0
    assert_rounds(every_band(file, ranges=[(-10, 300)]), wanted)


def test_tiles_that_a_sparse_file_leaves_out_are_no_data():
    tile = PLANES[0, :16, :16].astype(np.int16)
    options = {"shape": (16, 32), "dtype": "int16", "tile": (16, 16), "extratags": [(GDAL_NO_DATA, "s", 0, "-1")]}
    found = every_band(tiff(iter([tile, None]), **options), ranges=[(-99, 4095)])
    assert_rounds(found, np.hstack([levels(tile, -99, 4095), np.zeros((16, 16, 1))]))


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_16_bit_png(count):
    samples = noise("uint16", (9, 11, count))[0]
    colors, alpha = (samples, 1) if count % 2 else (samples[..., :-1], samples[..., -1:] / 65535)
    assert stored_bands(png16(samples)) == (colors.shape[2], count > 2, "uint16")
    wanted = 65535 - (65535 - levels(colors, 999, 50000)) * alpha
    assert_rounds(every_band(png16(samples), ranges=[(999, 50000)]), wanted)


def test_16_bit_png_with_a_transparent_colour():
    wanted = BANDS[..., :3].copy()
    wanted[3, 4] = 65535
    assert np.array_equal(every_band(png16(BANDS[..., :3], transparent=BANDS[3, 4, :3])), wanted)


def test_deep_pnm_and_pfm():
    samples = BANDS[..., :3]
    assert_rounds(every_band(b"P6 67 45 4095\n" + samples.astype(">u2").tobytes()), levels(samples, 0, 4095))
    assert np.array_equal(every_band(b"P2 2 1 1000\n7 999", ranges=[(0, 65535)]), [[[7], [999]]])
    assert np.array_equal(every_band(encode(PLANES[0].astype("f4"), "PPM"), ranges=[(0, 65535)]), BANDS[..., :1])
    big_endian = b"PF\n67 45\n1.0\n" + samples[::-1].astype(">f4").tobytes()
    assert np.array_equal(every_band(big_endian, ranges=[(0, 65535)]), samples)


@pytest.mark.parametrize("count", [1, 3, 13])
@pytest.mark.parametrize("dtype", SAMPLE_TYPES)
def test_bare_pixels_are_scaled_as_files_are(dtype, count):
    samples, span = noise(dtype, (9, 11, count))
    found = decode(samples, 1, (2, 3, 5, 6), bands=range(count), stored=count, ranges=[span])
    assert_rounds(found, levels(samples[2:7, 3:9], *((0, 255) if dtype == "uint8" else span)))


# ---- Bands ----

IMAGEJ, OME = {"imagej": True}, {"ome": True}
HYPERSTACK = np.stack([[PLANES, PLANES[::-1]], [PLANES // 2, PLANES // 3], [PLANES // 4, PLANES // 5]])  # TZCYX
SMALL = (PLANES[0, ::2, ::2], {"subfiletype": 1})
MASK = (PLANES[0] > 99, {"subfiletype": 4, "photometric": "mask"})
STACKS = {
    "samples": tiff(BANDS, photometric="minisblack", planarconfig="contig"),
    "samples, all called alpha": tiff(BANDS, photometric="minisblack", planarconfig="contig", extrasamples=[1] * 12),
    "planes": tiff(PLANES, photometric="minisblack", planarconfig="separate", compression="zlib", tile=(16, 16)),
    "pages": tiff(*PLANES, metadata=None),
    "pages, each described": tiff(*PLANES, compression="zlib"),
    "pages among copies": tiff(SMALL, PLANES[0], MASK, SMALL, *PLANES[1:], SMALL, metadata=None),
    "pages before a label": tiff(*PLANES, RGB, PLANES[0], metadata=None),
    "ImageJ": tiff(PLANES, file=IMAGEJ, metadata={"axes": "CYX"}),
    "ImageJ slices": tiff(PLANES, file=IMAGEJ, metadata={"axes": "ZYX"}),
    "ImageJ hyperstack": tiff(HYPERSTACK, file=IMAGEJ, metadata={"axes": "TZCYX"}),
    "ImageJ contiguous": tiff(HYPERSTACK, file=IMAGEJ | {"byteorder": ">"}, metadata={"axes": "TZCYX"}, truncate=True),
    "OME": tiff(HYPERSTACK, file=OME, metadata={"axes": "TZCYX"}),
    "OME, channels slowest": tiff(HYPERSTACK.transpose(2, 0, 1, 3, 4), file=OME, metadata={"axes": "CTZYX"}),
    "OME, two images": tiff(PLANES, PLANES // 2, file=OME, metadata={"axes": "CYX"}),
    "OME pyramid": tiff((PLANES, {"subifds": 1}), (PLANES[:, ::2, ::2], {"subfiletype": 1}), file=OME),
    "tifffile": tiff(PLANES),
    "tifffile contiguous": tiff(PLANES, truncate=True),
    "tifffile with axes": tiff(HYPERSTACK.transpose(0, 2, 1, 3, 4), metadata={"axes": "TCZYX"}),
    "tifffile, bands last": tiff(BANDS),
    "tifffile, bands last by name": tiff(BANDS[None], metadata={"axes": "TYXC"}, compression="zlib"),
}


@pytest.mark.parametrize("name", STACKS)
def test_finds_every_band(name):
    file = STACKS[name]
    assert stored_bands(file, verify=True) == (13, False, "uint16")
    assert np.array_equal(every_band(file), BANDS)
    picked = decode(file, 1, (17, 30, 20, 33), bands=[12, 4, 4, 0], stored=13)
    assert np.array_equal(picked, BANDS[17:37, 30:63, [12, 4, 4, 0]])
    with pytest.raises(Refused, match=r"13 bands.*--bands"):
        decode(file)


def test_ome_may_list_its_channels_in_any_order():
    places = "".join(f'<TiffData FirstC="{c}" IFD="{page}" PlaneCount="1"/>' for c, page in enumerate([2, 0, 1]))
    xml = f'<OME><Image><Pixels SizeC="3" DimensionOrder="XYCZT">{places}</Pixels></Image></OME>'
    file = tiff((PLANES[0], {"description": xml}), PLANES[1], PLANES[2], metadata=None)
    assert np.array_equal(every_band(file), BANDS[..., [2, 0, 1]])


@pytest.mark.parametrize(
    "description", ["ImageJ=1.54\nimages=900\nchannels=3\n", '{"shape": [13, 45, 67]}', '{"shape": [45, 45, 67]}']
)
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_page_that_was_split_off_a_stack_is_grey(description, compression):
    file = encode(GREY, "TIFF", description=description, compression=compression)
    assert np.array_equal(decode(file), np.dstack([GREY] * 3))


@pytest.mark.parametrize("mode", ["RGB", "1", "P", "CMYK"])
def test_a_document_gives_its_first_page(mode):
    first, *rest = (Image.fromarray(picture(seed=seed)).convert(mode) for seed in range(3))
    assert np.array_equal(decode(encode(first, "TIFF", save_all=True, append_images=rest)), first.convert("RGB"))


def test_three_grey_bands_make_an_rgb_picture():
    pages = RGB.transpose(2, 0, 1)
    tint = np.tile(np.arange(256, dtype=np.uint16) * 99, (3, 1))
    assert np.array_equal(decode(tiff(pages, file=IMAGEJ, metadata={"axes": "CYX"})), RGB)
    assert np.array_equal(decode(tiff(pages, file=IMAGEJ, metadata={"axes": "CYX"}, colormap=tint)), RGB)
    assert np.array_equal(decode(tiff(RGB * np.uint16(257), photometric="minisblack", planarconfig="contig")), RGB)


def test_an_extra_sample_is_a_band_unless_it_is_called_alpha():
    four = picture(channels=4)
    file = tiff(four, photometric="rgb", extrasamples=["unspecified"])
    assert stored_bands(file) == (4, True, "uint8")
    assert np.array_equal(decode(file), Image.open(io.BytesIO(file)).convert("RGB"))
    assert np.array_equal(every_band(file), four * np.uint16(257))
    with pytest.raises(Refused, match=r"2 bands.*--bands"):
        decode(tiff(four[..., :2], photometric="minisblack", planarconfig="contig"))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_four_deep_bands_as_tifffile_saves_them_by_default(dtype):
    samples = BANDS[..., :4].astype(dtype)
    for file in (
        tiff(samples, photometric="rgb"),
        tiff(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    ):
        assert tifffile.TiffFile(io.BytesIO(file)).pages[0].extrasamples == (tifffile.EXTRASAMPLE.UNASSALPHA,)
        assert_rounds(every_band(file, ranges=[(0, 4095)]), levels(samples, 0, 4095))
    assert stored_bands(tiff(samples, photometric="rgb", metadata=None))[0] == 3


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
def test_alpha_among_bands_is_laid_on_white(kind):
    samples = picture(channels=5).astype(np.float32) / 255
    alpha, colors = samples[..., 3:4].copy(), samples[..., [0, 1, 2, 4]]
    if kind == "assocalpha":
        samples[..., [0, 1, 2, 4]] *= alpha
    file = tiff(samples, photometric="rgb", planarconfig="contig", extrasamples=[kind, "unspecified"])
    assert distance(every_band(file, ranges=[(0.2, 0.9)]), 65535 - (65535 - levels(colors, 0.2, 0.9)) * alpha) < 0.6


def test_8_bit_colours_that_are_multiplied_by_alpha():
    image = Image.fromarray(picture(channels=4))
    file = tiff(np.asarray(image.convert("RGBa")), photometric="rgb", extrasamples=["assocalpha"])
    assert distance(decode(file), decode(encode(image, "PNG"))) <= 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "PPM"])
def test_grey_and_rgb_stand_in_for_each_other(format):
    color, grey = encode(RGB, format), encode(GREY, format)
    assert [stored_bands(color), stored_bands(grey)] == [(3, True, "uint8"), (1, False, "uint8")]
    assert np.array_equal(decode(color, bands=[2, 0], stored=3), decode(color)[..., [2, 0]] * np.uint16(257))
    assert np.array_equal(decode(grey, bands=[0, 1, 2], stored=3), decode(grey) * np.uint16(257))
    luma = np.atleast_3d(Image.fromarray(decode(color)).convert("L"))
    assert np.array_equal(decode(color, bands=[0], stored=1), luma * np.uint16(257))
    with pytest.raises(Refused, match="it has 3 bands, and must have 13"):
        decode(color, bands=[0, 1, 2], stored=13)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_bands_are_turned_reduced_and_cropped(orientation):
    file = tiff(BANDS, photometric="minisblack", planarconfig="contig", extratags=[(274, "H", 1, orientation)])
    turn = [None, "FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE"]
    method = [*turn, "ROTATE_90"][orientation - 1]
    for reduction in (1, 4):
        planes = [Image.fromarray(plane.astype("f4")).reduce(reduction) for plane in PLANES]
        wanted = np.dstack([plane.transpose(Image.Transpose[method]) if method else plane for plane in planes])
        assert distance(every_band(file, reduction), wanted) <= 0.501
        assert distance(every_band(file, reduction, (2, 3, 9, 7)), wanted[2:11, 3:10]) <= 0.501


# ---- Damage and limits ----


@pytest.mark.parametrize("name", STACKS)
def test_a_truncated_stack_is_refused_and_does_not_lose_bands(name):
    for share in (0.02, 0.1):
        with pytest.raises(Refused, match="truncated"):
            stored_bands(STACKS[name][: int(share * len(STACKS[name]))], verify=True)


def test_only_the_picked_bands_are_read():
    file = bytearray(STACKS["pages, each described"])
    start = tifffile.TiffFile(io.BytesIO(file)).pages[5].dataoffsets[0]
    file[start : start + 50] = bytes(50)
    assert np.array_equal(decode(bytes(file), bands=[4, 6], stored=13), BANDS[..., [4, 6]])
    with pytest.raises(Refused, match="damaged"):
        decode(bytes(file), 1, (44, 66, 1, 1), bands=[5], stored=13)
    with pytest.raises(Refused, match="damaged"):
        stored_bands(bytes(file), verify=True)


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_with_damaged_directories_decodes_or_is_refused_with_a_reason(name):
    random = np.random.default_rng(0)
    for _ in range(20):
        file = np.frombuffer(STACKS[name], np.uint8).copy()
        file[random.integers(-300, 300, 3)] = random.integers(0, 256, 3)
        try:
            stored_bands(file.tobytes(), verify=True)
        except Refused as reason:
            assert any(word in str(reason) for word in ("damaged", "truncated", "header", "not an image", "support"))


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (bare_tiff(b"ab", {256: 64, 257: 64, 258: 16, 277: 60000}), "claims 60000 bands, over the limit of 512"),
        (bare_tiff(b"ab", {256: 9000, 257: 9000, 258: 16, 277: 13}), "13 bands of 9000 x 9000.*--max-megapixels"),
        (tiff(np.zeros((3000, 8, 8), np.uint8)), "more than 512 pages"),
        (tiff(np.zeros((3000, 8, 8), np.uint8), metadata=None), "more than 512 pages"),
        (tiff(np.zeros((3000, 8, 8), np.uint8), file=IMAGEJ, truncate=True), "more than 512 pages"),
        (tiff(GREY.astype(np.complex64)), "complex numbers"),
        (tiff(PLANES, volumetric=True, tile=(16, 16, 16)), "volume"),
        (bare_tiff(b"ab", {256: 1, 257: 1, 258: 8, 259: 33003}), "compression 33003 is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refuses_what_is_past_its_limits(file, reason):
    with pytest.raises(Refused, match=reason):
        stored_bands(file, verify=True)


# ---- Thumbnails ----

THUMBNAIL = {"photometric": "rgb", "subfiletype": 1}
SENSOR = (PLANES[0], {"photometric": "cfa"})
RAW_FILES = {
    "DNG": tiff((RGB, THUMBNAIL | {"subifds": 1, "extratags": [(50706, "B", 4, (1, 4, 0, 0))]}), SENSOR),
    "linear DNG": tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]),
    "NEF": tiff((RGB, THUMBNAIL | {"subifds": 2}), (RGB, THUMBNAIL), SENSOR, file={"byteorder": ">"}),
    "an unmarked preview": tiff((RGB, {"subifds": 1}), SENSOR),
    "BigTIFF": tiff((RGB, THUMBNAIL | {"subifds": 1}), SENSOR, file={"bigtiff": True}),
    "a maker's own layout": tiff((RGB, THUMBNAIL | {"extratags": [(271, "s", 0, "Kodak")]})),
    "ARW": bare_tiff(bare_tiff(b"", {259: 32767})[8:], {254: 1, 259: 6, 330: 8}),
    "PEF": bare_tiff(b"ab", {256: 1, 257: 1, 258: 12, 259: 65535}),
    "CR2": b"II*\0\x10\0\0\0CR\x02\0" + bytes(99),
    "CR3": b"\0\0\0\x18ftypcrx \0\0\0\x01crx isom" + bytes(99),
    "ORF": b"IIRO\x08\0\0\0" + bytes(99),
    "RW2": b"IIU\0\x18\0\0\0" + bytes(99),
    "RAF": b"FUJIFILMCCD-RAW 0201" + encode(RGB, "JPEG"),
}


@pytest.mark.parametrize("name", RAW_FILES)
def test_a_raw_file_is_not_taken_for_its_thumbnail(name):
    with pytest.raises(Refused, match="camera's raw file"):
        decode(RAW_FILES[name])


@pytest.mark.parametrize("place", [{}, {"subifds": 1}], ids=["next", "child"])
def test_the_full_image_may_follow_its_thumbnail(place):
    thumbnail = RGB[::4, ::4], THUMBNAIL | place
    assert np.array_equal(decode(tiff(thumbnail, RGB)), RGB)
    cmyk = np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}
    assert np.array_equal(decode(tiff(thumbnail, cmyk)), RGB)


def test_an_overview_that_was_saved_alone_is_an_image():
    assert np.array_equal(decode(tiff((RGB, THUMBNAIL))), RGB)
