"""The reader and the writer of pairs, against NumPy and Pillow."""

import shutil
import struct
import subprocess

import numpy as np
import pytest
from flow_files import write_flo, write_image, write_kitti_flow
from pair_files import SIDES, read_set, shapes
from PIL import Image

H, W = 12, 8


def copy(tacit, source, *options, status=0):
    """The pairs as they were read and the set's fingerprint, or the one line of a refusal."""
    out = tacit.folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    command = [str(word) for word in (tacit.build / "bin/copy_pairs", source, out, *options)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    if status:
        (line,) = done.stderr.splitlines()
        return line
    recognised, fingerprint = done.stdout.split()
    assert recognised == "true"
    return read_set(out), fingerprint


def random_pair(seed, height=H, width=W):
    random = np.random.default_rng(seed)
    pair = {}
    for key, shape in shapes(height, width).items():
        if key in SIDES:
            pair[key] = random.integers(256, size=shape, dtype=np.uint8)
        elif key.endswith("mask"):
            pair[key] = random.random(shape) < 0.7
        elif shape[1:] == (2,):
            pair[key] = random.integers((width, height), size=shape)
        else:
            pair[key] = random.uniform(-3 * (key == "flows"), 3, shape).astype(np.float32)
    pair["flow_mask"] &= pair["source_mask"]
    return pair


def write_set(folder, pairs):
    """In other types, orders and shapes than tacit writes."""
    folder.mkdir(exist_ok=True)
    lines = []
    for i, pair in enumerate(pairs):
        for side in SIDES:
            Image.fromarray(pair[side]).save(folder / f"{i}{side}.png")
        np.savez(folder / f"{i}source.npz", mask=pair["source_mask"][..., 0])
        np.savez_compressed(folder / f"{i}target.npz", mask=pair["target_mask"].astype(">f8"))
        np.savez(folder / f"{i}flow.npz", **{key: np.asfortranarray(pair[key]) for key in pair if "flow" in key})
        np.savez_compressed(folder / f"{i}geo.npz", **{key: pair[key] for key in pair if "geo" in key})
        lines.append(f"{i}source.png {i}target.png {i}source.npz {i}target.npz {i}flow.npz {i}geo.npz\n")
    (folder / "filename_list.txt").write_text("".join(lines))
    return folder


def flo_bytes(flow):
    return struct.pack("<f2i", 202021.25, flow.shape[1], flow.shape[0]) + flow.astype("<f4").tobytes()


def test_arrays_are_read_as_numpy_wrote_them(tacit):
    pairs = [random_pair(seed) for seed in range(3)]
    folder = write_set(tacit.folder / "set", pairs)
    found, fingerprint = copy(tacit, folder)
    for pair, again in zip(pairs, found, strict=True):
        assert pair.keys() == again.keys()
        assert all(np.array_equal(pair[key], again[key]) for key in pair)
    assert (tacit.folder / "out/first.flo").read_bytes() == flo_bytes(pairs[0]["flows"])

    moved = folder.rename(tacit.folder / "moved")
    assert copy(tacit, moved / "filename_list.txt")[1] == fingerprint
    assert copy(tacit, write_set(folder, pairs[::-1]))[1] != fingerprint
    (moved / "1geo.npz").unlink()
    assert "line 2: there is no file 1geo.npz" in copy(tacit, moved, status=2)
    assert not any("geo" in key for key in copy(tacit, moved, "no-geodesics")[0][1])


def test_halving_scales_flow_and_coordinates_and_blends_in_no_background(tacit):
    pair = random_pair(0)
    pair["source_mask"][:] = np.arange(W)[:, None] >= 3
    pair["flow_mask"] &= pair["source_mask"]
    folder = write_set(tacit.folder / "set", [pair])
    (half,), _ = copy(tacit, folder, "halve", "scale", 20)

    def block_means(array):
        return array.reshape(H // 2, 2, W // 2, 2, -1).mean((1, 3))

    assert np.abs(half["target"] - block_means(pair["target"])).max() <= 0.5
    pair["flows"][:, 2] = pair["flows"][:, 3]
    np.testing.assert_allclose(half["flows"][:, 1:], block_means(pair["flows"])[:, 1:] * 20 / 2, atol=1e-5)
    for key in ("source_mask", "flow_mask", "source_geodesic_maps", "target_cross_geodesic_maps"):
        assert np.array_equal(half[key], pair[key][1::2, 1::2])
    for key in ("source_geo_keypoints", "target_geo_centers", "source_cross_geo_centers"):
        assert np.array_equal(half[key], pair[key] // 2)
    assert np.array_equal(half["source_geodesic_matrix"], pair["source_geodesic_matrix"])


def test_plain_images_with_flo_files(tacit):
    folder = tacit.folder / "plain set"
    folder.mkdir()
    for name, (height, width) in {"a": (H, W), "b": (2 * H, 4 * W)}.items():
        pair, flow = random_pair(0, height, width), np.full((height, width, 2), (width / 4, -height / 4))
        flow[-1, :2] = [[2e9, 0], [0, np.nan]]
        Image.fromarray(pair["source"]).save(folder / f"{name}_img1.ppm")
        Image.fromarray(pair["target"]).save(folder / f"{name}_img2.png")
        (folder / f"{name}_flow.flo").write_bytes(flo_bytes(flow))
    assert "b_img1.ppm is 24x32, but" in copy(tacit, folder, status=2)

    (small, large), _ = copy(tacit, folder, "size", H, W)
    stays_inside = (np.arange(H)[:, None] >= 3) & (np.arange(W) < W - 2)
    assert np.array_equal(large["flow_mask"][:-1, :, 0], stays_inside[:-1]) and (large["flows"][:-1] == (2, -3)).all()
    stays_inside[-1, :2] = False
    assert np.array_equal(small["flow_mask"][..., 0], stays_inside) and (small["flows"][-1, :2] > 1e9).all()
    assert np.array_equal(small["target"], random_pair(0)["target"]) and small["source_mask"].all()

    mask = np.broadcast_to(np.arange(W) < 5, (H, W))
    Image.fromarray(mask.astype(np.uint8)).save(folder / "ones.png")
    Image.fromarray(mask).save(folder / "bits.png")
    names = ("a_img1.ppm", "a_img2.png", "ones.png", "bits.png", "a_flow.flo")
    listed = tacit.folder / "list.txt"
    listed.write_text("# From Windows\r\n\r\n" + "\t".join(f'"plain set\\{name}"' for name in names), "utf-16")
    (masked,), _ = copy(tacit, listed)
    assert np.array_equal(masked["source_mask"][..., 0], mask)
    assert np.array_equal(masked["flow_mask"][..., 0], stays_inside & (np.arange(W) + 2 < 5))

    (folder / "a_flow.flo").write_bytes(flo_bytes(np.zeros((W, H, 2))))
    assert "a_flow.flo is 8x12, but" in copy(tacit, listed, status=2)
    (folder / "a_flow.flo").write_bytes(flo_bytes(np.zeros((H, W, 2)))[:-4])
    assert "a_flow.flo is damaged" in copy(tacit, listed, status=2)
    (folder / "b_img2.png").unlink()
    assert "b_flow.flo has no image b_img2" in copy(tacit, folder, status=2)


@pytest.mark.parametrize(
    ("key", "value", "file", "words"),
    [
        ("flow_mask", None, "1flow.npz", "has no array called flow_mask"),
        ("target_cross_geo_centers", None, "1geo.npz", "has no array called target_cross_geo_centers"),
        ("flows", np.zeros((W, H, 2)), "1flow.npz", "has the shape [8, 12, 2], and must have [12, 8, 2]"),
        ("source_geodesic_matrix", np.ones((256, 64)), "1geo.npz", "must have [128, 128, 1]"),
        ("target_mask", np.zeros((H, W, 1)), "1target.npz", "is an empty mask"),
        ("flow_mask", np.zeros((H, W, 1)), "1flow.npz", "has an empty flow_mask"),
        ("source_geo_centers", np.full((4, 2), (H - 1, 0)), "1geo.npz", "holds 11, and must hold (x, y) pixels"),
        ("source_geodesic_maps", np.full((H, W, 4), np.inf), "1geo.npz", "holds inf"),
        ("target", np.zeros((H, H, 3), np.uint8), "1target.png", "is 12x12, but"),
    ],
)
def test_a_bad_array_is_named_with_its_file(tacit, key, value, file, words):
    bad = {name: array for name, array in (random_pair(1) | {key: value}).items() if array is not None}
    message = copy(tacit, write_set(tacit.folder / "set", [random_pair(0), bad]), status=2)
    assert file in message and words in message


def frames(random, *paths, shape=(H, W, 3)):
    pictures = [random.integers(256, size=shape, dtype=np.uint8) for _ in paths]
    for path, picture in zip(paths, pictures, strict=True):
        write_image(path, picture)
    return pictures


def inward_flow(random):
    """In 64ths of a pixel, and always to within the image."""
    y, x = np.mgrid[:H, :W]
    return random.integers(64 * np.array([W - 1, H - 1]), size=(H, W, 2)) / 64 - np.dstack([x, y])


def check_pair(pair, source, target, flow, known, visible):
    assert (pair["source"] == np.atleast_3d(source)).all() and (pair["target"] == np.atleast_3d(target)).all()
    assert (pair["flows"][known] == flow[known]).all() and (pair["flows"][~known] > 1e9).all()
    assert (pair["flow_mask"][..., 0] == (known & visible)).all()


def test_middlebury_is_read_as_it_unpacks(tacit):
    random, root, expected = np.random.default_rng(0), tacit.folder / "middlebury", []
    for scene in ("Beanbags", "Dimetrodon", "Venus"):
        pictures = frames(random, *(root / f"other-data/{scene}/frame{i}.png" for i in (10, 11)))
        flow, known = inward_flow(random), random.random((H, W)) < 0.9
        if scene != "Beanbags":  # Which has no true flow.
            write_flo(root / f"other-gt-flow/{scene}/flow10.flo", np.where(known[..., None], flow, 1.6666668e9))
            expected.append((*pictures, flow, known, True))
    for path in (root, root / "other-data", f"{root}/other-gt-flow/"):
        for pair, truth in zip(copy(tacit, path)[0], expected, strict=True):
            check_pair(pair, *truth)

    shutil.copytree(root / "other-gt-flow", root / "merged")
    assert "merged/Dimetrodon/frame10.png, which does not exist" in copy(tacit, root / "merged", status=2)
    shutil.copytree(root / "other-data", root / "merged", dirs_exist_ok=True)
    assert copy(tacit, root / "merged")[1] == copy(tacit, root)[1]
    check_pair(*copy(tacit, root / "merged/Venus")[0], *expected[1])


def test_sintel_is_read_as_it_unpacks(tacit):
    random, root = np.random.default_rng(0), tacit.folder / "sintel/training"
    expected = {"clean": [], "final": []}
    for scene in ("alley_1", "cave_4"):
        names = [f"{scene}/frame_{i:04}.png" for i in (9, 10, 11)]
        pictures = {kind: frames(random, *(root / kind / name for name in names)) for kind in expected}
        for i, name in enumerate(names[:-1]):
            flow, (occluded, invalid) = inward_flow(random), random.random((2, H, W)) < 0.2
            write_flo((root / "flow" / name).with_suffix(".flo"), flow)
            write_image(root / "occlusions" / name, 255 * occluded.astype(np.uint8))
            write_image(root / "invalid" / name, 255 * invalid.astype(np.uint8))
            for kind, pairs in expected.items():
                pairs.append((*pictures[kind][i : i + 2], flow, ~invalid, ~occluded))
    both = expected["clean"] + expected["final"]
    for path, truths in ((root.parent, both), (root, both), (root / "final", expected["final"])):
        for pair, truth in zip(copy(tacit, path)[0], truths, strict=True):
            check_pair(pair, *truth)

    write_image(root / "occlusions/cave_4/frame_0009.png", np.zeros((H, W + 1), np.uint8))
    assert "occlusions/cave_4/frame_0009.png is 12x9" in copy(tacit, root, status=2)
    (root / "final/cave_4/frame_0011.png").unlink()
    assert "frame_0010.flo needs the frame" in copy(tacit, root, status=2)


@pytest.mark.parametrize(("camera", "shape"), [("image_2", (H, W, 3)), ("colored_0", (H, W, 3)), ("image_0", (H, W))])
def test_kitti_is_read_as_it_unpacks(tacit, camera, shape):
    random, root, expected = np.random.default_rng(0), tacit.folder / "kitti/training", []
    for name in ("000000", "000001"):
        frames(random, *(root / f"image_0/{name}_{i}.png" for i in (10, 11)), shape=(H, W))  # Colour comes first.
        pictures = frames(random, *(root / f"{camera}/{name}_{i}.png" for i in (10, 11)), shape=shape)
        flow, (known, visible) = inward_flow(random), random.random((2, H, W)) < 0.6
        write_kitti_flow(root / f"flow_occ/{name}_10.png", flow, known)
        write_kitti_flow(root / f"flow_noc/{name}_10.png", flow, known & visible)
        expected.append((*pictures, flow, known, visible))
    for path in (root.parent, root):
        for pair, truth in zip(copy(tacit, path)[0], expected, strict=True):
            check_pair(pair, *truth)

    shutil.rmtree(root / "flow_occ")
    check_pair(copy(tacit, root)[0][1], *pictures, flow, known & visible, True)
    frames(random, root / "flow_noc/000001_10.png")
    refusal = copy(tacit, root, status=2)
    assert "flow_noc/000001_10.png" in refusal and "must be 16-bit RGB" in refusal
