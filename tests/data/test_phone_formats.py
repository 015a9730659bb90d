"""HEIC, AVIF and GIF, against pillow-heif and Pillow."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFilter, ImageOps
from probe import Refused, check_damaged_copies, decode, distance, encode, picture
from runs import preloading

# Releases of the libraries interpolate subsampled colour differently, so the pictures are smooth.
RGBA = Image.merge("RGBA", [Image.fromarray(p).filter(ImageFilter.GaussianBlur(3)) for p in picture(150, 96, 0, 4).T])
RGB = RGBA.convert("RGB")
LEVELS = 2


def heic(image, **options) -> bytes:
    file = io.BytesIO()
    source = pillow_heif.from_pillow(image) if isinstance(image, Image.Image) else image
    source.save(file, **{"quality": 90, "chroma": 444, "enc_params": {"preset": "ultrafast"}} | options)
    return file.getvalue()


def avif(image, **options) -> bytes:
    return encode(image, "AVIF", **{"speed": 10, "max_threads": 1, "quality": 90, "subsampling": "4:4:4"} | options)


def on_white(image: Image.Image) -> np.ndarray:
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")))[..., :3]


def shown(file: bytes) -> np.ndarray:
    if file[8:11] == b"hei":
        return on_white(pillow_heif.open_heif(io.BytesIO(file)).to_pillow())
    return on_white(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


TEN_BITS = pillow_heif.from_bytes("RGB;16", RGB.size, (np.asarray(RGB) * np.uint16(257)).tobytes())
SAMPLES = {
    "HEIC": heic(RGB),
    "HEIC grey": heic(RGB.convert("L")),
    "HEIC alpha": heic(RGBA),
    "HEIC of an odd size": heic(RGB.crop((0, 0, 67, 45))),
    "HEIC 10 bits": heic(TEN_BITS),
    "HEIC grid": heic(RGB, tile_size=64),
    "AVIF": avif(RGB),
    "AVIF 4:2:0": avif(RGB, subsampling="4:2:0"),
    "AVIF grey": avif(RGB.convert("L"), subsampling="4:0:0"),
    "AVIF limited": avif(RGB, range="limited"),
    "AVIF alpha": avif(RGBA),
    "AVIF moving": avif(RGB, save_all=True, append_images=[RGB.rotate(90)]),
    "GIF": encode(RGB, "GIF", interlace=False),
    "GIF interlaced": encode(RGB.crop((0, 0, 67, 45)), "GIF", interlace=True),
    "GIF grey": encode(RGB.convert("L"), "GIF"),
    "GIF transparent": encode(RGB.quantize(9), "GIF", transparency=3, comment="a" * 300),
    "GIF moving": encode(RGB, "GIF", save_all=True, append_images=[RGB.rotate(90)], loop=0),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_matches_the_reference(name):
    whole = decode(SAMPLES[name])
    assert distance(whole, shown(SAMPLES[name])) <= (0 if name.startswith("GIF") else LEVELS)
    assert np.array_equal(decode(SAMPLES[name], 1, (5, 9, 30, 41)), whole[5:35, 9:50])


def test_the_samples_are_of_the_kinds_they_claim():
    assert b"grid" in SAMPLES["HEIC grid"]
    assert pillow_heif.open_heif(io.BytesIO(SAMPLES["HEIC 10 bits"])).info["bit_depth"] == 10


def test_heic_with_subsampled_colour_as_phones_write_it():
    file = heic(RGB, chroma=420)
    assert np.abs(decode(file).astype(int) - shown(file)).mean() < LEVELS


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("save", [heic, avif])
def test_is_turned_upright_once(save, orientation):
    image = RGB.copy()
    image.getexif()[0x112] = orientation
    file = save(RGB, exif=image.getexif().tobytes())
    assert orientation == 1 or b"irot" in file or b"imir" in file
    assert distance(decode(file), shown(file)) <= LEVELS
    assert np.abs(decode(file).astype(int) - ImageOps.exif_transpose(image)).mean() < LEVELS


def test_avif_is_cropped_to_its_clean_aperture():
    file = avif(RGB, icc_profile=bytes(28))  # Its box has the size of the one that takes its place.
    cropped = file.replace(b"colrprof" + bytes(28), b"clap" + struct.pack(">8i", 100, 1, 60, 1, 4, 1, -6, 1))
    associations = cropped.index(b"ipma") + 15
    essential = bytes(index | 0x80 for index in cropped[associations : associations + cropped[associations - 1]])
    cropped = cropped[:associations] + essential + cropped[associations + len(essential) :]
    assert np.array_equal(decode(cropped), decode(file)[12:72, 29:129])


@pytest.mark.parametrize("name", ["HEIC", "AVIF"])
def test_a_general_brand_may_come_first(name):
    file = SAMPLES[name]
    assert np.array_equal(decode(file[:8] + b"mif1" + file[12:]), decode(file))


@pytest.mark.parametrize("transparent", [False, True])
def test_a_gif_frame_may_cover_part_of_the_screen(transparent):
    image = RGB.quantize(4)
    file = bytearray(encode(image, "GIF", background=2, **({"transparency": 1} if transparent else {})))
    frame = decode(bytes(file))
    struct.pack_into("<HH", file, file.index(b",\0\0\0\0" + struct.pack("<HH", *RGB.size)) + 1, 7, 3)
    struct.pack_into("<HH", file, 6, 170, 90)  # Too low for the frame, which enlarges it.
    wanted = np.full((99, 170, 3), 255 if transparent else image.getpalette()[6:9])
    wanted[3:, 7:157] = frame
    assert np.array_equal(decode(bytes(file)), wanted)


@pytest.mark.parametrize("name", ["HEIC", "HEIC grid", "AVIF", "AVIF alpha", "GIF", "GIF interlaced"])
def test_a_truncated_file_is_refused(name):
    file = SAMPLES[name]
    for length in (20, 60, len(file) // 2, len(file) - 9):
        with pytest.raises(Refused, match="truncated"):
            decode(file[:length], 1, (0, 0, 1, 1))


@pytest.mark.parametrize("name", ["HEIC", "AVIF", "GIF transparent"])
def test_a_damaged_file_decodes_or_is_refused_with_a_reason(name):
    check_damaged_copies(SAMPLES[name])


@pytest.mark.parametrize("name", ["HEIC", "AVIF", "GIF"])
def test_a_header_over_the_limit_is_refused(name):
    file = bytearray(SAMPLES[name])
    if name == "GIF":
        struct.pack_into("<HH", file, 6, 16300, 16300)
    else:
        struct.pack_into(">II", file, file.index(b"ispe") + 8, 16300, 16300)
    with pytest.raises(Refused, match="over the limit of 256 megapixels"):
        decode(bytes(file))


@pytest.mark.parametrize("name", ["HEIC", "AVIF"])
def test_without_its_library_the_message_names_the_package(tacit, name):
    (tacit.folder / "photos").mkdir()
    (tacit.folder / "photos" / "photo.jpg").write_bytes(SAMPLES[name])
    assert "96x150" in tacit.run("check", "photos").stderr
    tacit.env = preloading(tacit, 'extern "C" void* dlopen(const char*, int) { return nullptr; }')
    assert f"install lib{name.lower().replace('heic', 'heif')}" in tacit.refusal("check", "photos")
