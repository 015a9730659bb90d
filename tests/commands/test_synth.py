"""`tacit synth`, and rigged meshes. tests/data/synthetic_test.cpp checks the generator's geometry."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from pair_files import SIDES, read_set, shapes

FIGURE = Path(__file__).parents[1] / "data/stick-figure"


def synth(tacit, out, *more):
    result = tacit.json("synth", "--out", out, "--count", 3, "--image-size", "96x64", *more)
    assert result == {"pairs": 3, "list": f"{out}/filename_list.txt"}
    return read_set(tacit.folder / out)


def check_labels(pair):
    """Flow leads to the same place on the mesh, and geodesics start at their centres and are no short cuts."""
    assert {key: array.shape for key, array in pair.items() if "rest" not in key} == shapes(96, 64)
    y, x = np.nonzero(pair["flow_mask"][..., 0])
    assert len(y) >= 0.4 * pair["source_mask"].sum() > 100
    to_x, to_y = np.rint(np.stack([x, y], 1) + pair["flows"][y, x]).astype(int).T
    assert np.median(np.linalg.norm(pair["source_rest"][y, x] - pair["target_rest"][to_y, to_x], axis=1)) < 0.02
    for side in SIDES:
        mask, rest, maps = pair[f"{side}_mask"][..., 0] == 1, pair[f"{side}_rest"], pair[f"{side}_geodesic_maps"]
        assert np.array_equal(pair[side].any(2), mask) and np.array_equal(maps.all(2), mask)
        assert rest[..., 1].max() == pytest.approx(1.7, abs=0.08)
        for centre, (x, y) in enumerate(pair[f"{side}_geo_centers"].astype(int)):
            assert (maps[mask, centre] > np.linalg.norm(rest[mask] - rest[y, x], axis=1) - 0.04).all()


def test_a_set_has_the_layout_of_humangps(tacit):
    for pair in synth(tacit, "set"):
        check_labels(pair)
    assert "--out set is in use" in tacit.refusal("synth", "--out", "set")
    assert "--out is missing" in tacit.refusal("synth")
    assert "--image-size is 8x8" in tacit.refusal("synth", "--out", "new", "--image-size", 8)


def test_files_depend_on_the_options_and_not_on_threads(tacit):
    def files(out, *more):
        synth(tacit, out, "--mesh", FIGURE, *more)
        return [file.read_bytes() for file in sorted((tacit.folder / out).rglob("*.*"))]

    first = files("first", "--threads", 1)
    assert files("again", "--threads", 3) == first
    others = [("--seed", 1), ("--held-out",), ("--identities", "same"), ("--identities", "different")]
    assert len({tuple(files(f"other{i}", *more)) for i, more in enumerate(others)}) == 4


@pytest.mark.skipif("TACIT_DATA" not in os.environ, reason="needs TACIT_DATA")
def test_makehuman(tacit):
    with tarfile.open(Path(os.environ["TACIT_DATA"]) / "makehuman.tar.xz") as archive:
        archive.extractall(tacit.folder)
    for pair in synth(tacit, "set", "--mesh", "makehuman/base.obj"):
        check_labels(pair)


def test_axes_units_seams_stray_pieces_and_bone_names_do_not_matter(tacit):
    def turned(x, y, z):
        return [float(z) / 64 + 3, float(x) / 64, float(y) / 64]

    def renamed(name):
        names = {"upperarm": "Arm", "lowerarm": "ForeArm", "wrist": "Hand", "upperleg": "UpLeg", "lowerleg": "Leg"}
        part, _, side = name.partition(".")
        return "mixamorig:" + {"L": "Left", "R": "Right", "": ""}[side] + names.get(part, part.title())

    rows = [line.split() for line in (FIGURE / "figure.obj").read_text().splitlines()]
    vertices = [turned(*row[1:]) for row in rows if row[0] == "v"]
    count = len(vertices)
    lines = ["v {} {} {}".format(*vertex) for vertex in vertices * 2]
    for i, (a, b, c, d) in enumerate(map(int, row[1:]) for row in rows if row[0] == "f"):
        lines.append("f " + " ".join(f"{corner + count * (i % 2)}/1" for corner in (a, d, c, b)))  # Inside out.
    lines += ["v 3 0 3", "v 3 0.1 3", "v 3 0 3.1", "f -1 -2 -3"]
    skeleton = json.loads((FIGURE / "figure.mhskel").read_text())
    for bone in skeleton["bones"].values():
        bone["parent"] = bone["parent"] and renamed(bone["parent"])
        bone["head"] = bone["head"] if bone["head"] == "waist" else turned(*bone["head"])
    skeleton["bones"] = {renamed(name): bone for name, bone in skeleton["bones"].items()}
    weights = json.loads((FIGURE / "figure.mhw").read_text())["weights"]
    weights = {renamed(name): some + [[v + count, w] for v, w in some] for name, some in weights.items()}
    (tacit.folder / "other.obj").write_text("\n".join(lines))
    (tacit.folder / "other.mhskel").write_text(json.dumps(skeleton))
    (tacit.folder / "other.mhw").write_text(json.dumps({"weights": weights}))

    plain, other = synth(tacit, "plain", "--mesh", FIGURE), synth(tacit, "other", "--mesh", "other.obj")
    for a, b in zip(plain, other, strict=True):
        check_labels(a)
        assert np.array_equal(a["flow_mask"], b["flow_mask"])
        assert np.abs(a["source"].astype(int) - b["source"]).mean() < 0.01
        for key in ("flows", "target_rest", "source_cross_geodesic_maps"):
            np.testing.assert_allclose(a[key], b[key], atol=2e-3)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "words"),
    [
        ("obj", "v -14 92 -7", "v -14 92,5 -7", "figure.obj, line 2: a vertex needs three numbers"),
        ("obj", "f 1 2 5 4", "f 1 2 5 400", "a face needs three or more of the vertices before it"),
        ("obj", "f 1 2 5 4", "v 0 0 0\nv 150 0 0\nv 0 150 0\nf -1 -2 -3", "no connected piece has four fifths"),
        ("mhskel", "lowerleg.R", "tail.R", "figure.mhskel: it has no bone with a name like lowerleg.R"),
        ("mhskel", '"parent": null', '"parent": "neck"', "lead to no root"),
        ("mhskel", "[3, 4, 5]", "[3, 4, 60]", "waist names a vertex that is not among the mesh's 60"),
        ("mhskel", "[40, 120, 0]", "[4000, 120, 0]", "figure.mhskel does not fit the mesh"),
        ("mhw", "[0, 1], ", "", "figure.mhw: vertex 0 has no weight"),
        ("mhw", '"hips"', '"hip"', "figure.mhw: hip is no bone of"),
        ("mhw", "}}", "}", "figure.mhw is damaged"),
    ],
)
def test_a_bad_rig_is_named(tacit, suffix, old, new, words):
    file = shutil.copytree(FIGURE, tacit.folder / "figure") / f"figure.{suffix}"
    file.write_text(file.read_text().replace(old, new))
    assert words in tacit.refusal("synth", "--out", "set", "--mesh", "figure")
    assert not (tacit.folder / "set").exists()
    file.unlink()
    assert f"has 0 .{suffix} files" in tacit.refusal("synth", "--out", "set", "--mesh", "figure")
