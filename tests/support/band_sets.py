"""Made-up images of many bands."""

import numpy as np
import tifffile

CLASSES = ("forest", "marsh", "town")


def scene(random, kind, side=24, bands=13):
    """[side, side, bands] of 12 bits. Bands 1 to 4 say nothing of the class; the rest have its waves, under noise."""
    y, x = np.mgrid[:side, :side]
    blobs = np.kron(random.normal(0, 1, (side // 4, side // 4, bands)), np.ones((4, 4, 1)))
    samples = 2000 + random.normal(0, 150, bands) + 250 * blobs + random.normal(0, 100, (side, side, bands))
    along = (y, x, (x + y) % 2 * 3.0)[kind]
    wave = np.sin(along * random.uniform(0.9, 1.2) + random.uniform(0, 1 if kind == 2 else 6))
    samples[..., 4:] += wave[..., None] * random.uniform(300, 600, bands - 4)
    return samples.clip(0, 4095).astype(np.uint16)


def write_scene(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, samples, photometric="minisblack", planarconfig="contig")


def write_scenes(root, counts, seed=0, **shape):
    random = np.random.default_rng(seed)
    for split, count in counts.items():
        for kind, name in enumerate(CLASSES):
            for i in range(count):
                write_scene(root / split / name / f"{i}.tif", scene(random, kind, **shape))
    return root
