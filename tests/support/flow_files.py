"""Files of optical flow, written and read without tacit, and pictures whose motion is known."""

import struct
import zlib

import numpy as np
from PIL import Image
from scipy import ndimage


def write_flo(path, flow):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"PIEH" + np.array(flow.shape[1::-1], "<i4").tobytes() + flow.astype("<f4").tobytes())


def read_flo(path):
    data = path.read_bytes()
    assert data[:4] == b"PIEH"
    width, height = np.frombuffer(data, "<i4", 2, 4)
    return np.frombuffer(data, "<f4", offset=12).reshape(height, width, 2)


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_kitti_flow(path, flow, known):
    """Pillow cannot write 16-bit RGB."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    samples = (np.dstack([flow * 64 + 2**15, np.ones(known.shape)]) * known[..., None]).round().astype(">u2")
    header = struct.pack(">2I5B", *known.shape[::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in samples))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def texture(random, height, width):
    """8-bit RGB with detail at several scales, as a photograph has."""
    layers = [ndimage.gaussian_filter(random.normal(size=(height, width, 3)), (s, s, 0)) * s for s in (1, 2, 4, 8)]
    return (128 + 55 * sum(layers)).clip(0, 255).astype(np.uint8)


def looked_up(image, flow):
    """What `image` has where the flow leads."""
    y, x = np.indices(flow.shape[:2])
    bands = image.astype(float).transpose(2, 0, 1)
    found = [ndimage.map_coordinates(band, [y + flow[..., 1], x + flow[..., 0]], mode="reflect") for band in bands]
    return np.dstack(found).round().clip(0, 255).astype(np.uint8)
