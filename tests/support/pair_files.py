"""Sets of pairs on disk, as NumPy and Pillow read them."""

import numpy as np
from PIL import Image

SIDES = ("source", "target")


def read_set(folder):
    """A dict for each pair: both images, and every array, those of a mask file under their side's name."""
    pairs = []
    for line in (folder / "filename_list.txt").read_text().splitlines():
        paths = [folder / name for name in line.split(" ")]
        pair = {side: np.array(Image.open(path)) for side, path in zip(SIDES, paths, strict=False)}
        for prefix, path in zip(("source_", "target_", "", ""), paths[2:], strict=False):
            pair |= {prefix + key: array for key, array in np.load(path).items()}
        pairs.append(pair)
    return pairs


def shapes(height, width):
    """Of a pair in HumanGPS's layout."""
    of_side = {"": (height, width, 3), "_mask": (height, width, 1), "_geo_keypoints": (256, 2)}
    of_side["_geodesic_matrix"] = (128, 128, 1)
    for cross in ("", "_cross"):
        of_side |= {f"{cross}_geo_centers": (4, 2), f"{cross}_geodesic_maps": (height, width, 4)}
    both = {side + key: shape for side in SIDES for key, shape in of_side.items()}
    return both | {"flows": (height, width, 2), "flow_mask": (height, width, 1)}
