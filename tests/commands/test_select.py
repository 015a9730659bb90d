"""`tacit select`: which images it chooses, and the folder that it leaves to be sorted."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
from conftest import CPU
from PIL import Image


def save_rows(folder, name, features, labels=None):
    np.save(folder / f"{name}.npy", features)
    if labels is not None:
        (folder / f"{name}.csv").write_text("label\n" + "".join(f"{label}\n" for label in labels))


def selected_rows(tacit, *flags, **options):
    paths = tacit.json("select", "--data", "pool.npy", *flags, *CPU, **options)["paths"]
    return [int(path.removeprefix("pool.npy[").removesuffix("]")) for path in paths]


def test_each_kind_gives_one_typical_image_and_the_commonest_comes_first(tacit):
    random = np.random.default_rng(0)
    kinds = np.repeat(np.arange(6), [20, 200, 40, 120, 30, 80])
    offsets = random.normal(size=(len(kinds), 32)) * random.uniform(0.1, 0.5, (len(kinds), 1))
    save_rows(tacit.folder, "pool", random.normal(size=(6, 32))[kinds] + offsets)
    rows = selected_rows(tacit, "--count", 6)
    assert kinds[rows].tolist() == [1, 3, 5, 2, 4, 0]
    distances = np.linalg.norm(offsets, axis=1)
    assert all(distances[row] < np.quantile(distances[kinds == kinds[row]], 0.25) for row in rows)
    assert selected_rows(tacit, "--count", 6, ranks=2) == rows
    assert len(set(selected_rows(tacit, "--count", 300))) == 300


def test_with_labels_it_chooses_between_the_classes_and_where_there_is_none(tacit):
    random = np.random.default_rng(0)
    along = random.uniform(0, 1, 400)
    line = np.c_[np.cos(along), np.sin(along), np.zeros((400, 14))]
    pool = np.r_[line, np.tile(np.eye(16)[2], (40, 1))] + random.normal(0, 0.01, (440, 16))
    known = np.argsort(along)[[40, 360]]
    save_rows(tacit.folder, "pool", pool)
    save_rows(tacit.folder, "known", pool[known], "ab")
    rows = selected_rows(tacit, "--count", 4, "--labeled", "known.npy")
    on_the_line = [row for row in rows if row < 400]
    assert len(on_the_line) == 3 and np.abs(along[on_the_line] - 0.5).max() < 0.22
    assert set(selected_rows(tacit, "--count", 1000, "--labeled", "known.npy")) == set(range(440)) - set(known)


def test_the_copies_are_sorted_and_trained_on(tacit, stripes, trunk):
    select = ("select", "--load", trunk, "--data", stripes, "--count", 9, "--out", "sorted", *CPU)
    first = tacit.json(*select)
    assert all("/train/" in path for path in first["paths"]) and tacit.json(*select) == first
    assert len(list((tacit.folder / "sorted").iterdir())) == 9
    for path, copy in zip(map(Path, first["paths"]), first["copies"], strict=True):
        assert (tacit.folder / copy).read_bytes() == path.read_bytes()
        (tacit.folder / "sorted" / path.parent.name).mkdir(exist_ok=True)
        shutil.move(tacit.folder / copy, tacit.folder / "sorted" / path.parent.name)

    # The second nine are left unsorted, and are not chosen again.
    later = [tacit.json(*select, "--labeled", "sorted")["paths"] for _ in range(2)]
    assert len({*first["paths"], *later[0], *later[1]}) == 27
    trained = tacit.json("train", stripes, "--labeled", "sorted", "--init", trunk, "--minutes", 0.01, *CPU)
    assert trained["top1"] > 80


def test_blanks_and_copies_come_only_when_nothing_else_is_left(tacit, stripes, trunk):
    with zipfile.ZipFile(tacit.folder / "pool.zip", "w") as archive:
        Image.new("RGB", (40, 40)).save(tacit.folder / "black.png")
        for i in range(20):
            archive.write(tacit.folder / "black.png", f"blank{i}.png")
            archive.write(stripes / "train/flat/0.png", f"copy{i}.png")
        for name in ("slanted", "upright"):
            archive.write(stripes / f"train/{name}/0.png", f"{name}.png")
    select = ("select", "--load", trunk, "--data", "pool.zip", *CPU)
    copies = tacit.json(*select, "--count", 3, "--out", "out")["copies"]
    assert sorted(copies) == ["out/copy0.png", "out/slanted.png", "out/upright.png"]
    assert "the last 2 are copies or blank" in tacit.run(*select, "--count", 5).stderr


def test_names_that_collide_and_bare_pixels_are_copied_whole(tacit, stripes, trunk):
    (tacit.folder / "all").mkdir()
    (tacit.folder / "all/0.png").write_text("mine")
    done = tacit.json("select", "--load", trunk, "--data", stripes / "val", "--count", 50, "--out", "all", *CPU)
    assert len(set(done["copies"])) == 21 and (tacit.folder / "all/0.png").read_text() == "mine"

    records = np.random.default_rng(0).integers(0, 10, (20, 3073), np.uint8)
    (tacit.folder / "cifar").mkdir()
    records.tofile(tacit.folder / "cifar/data_batch_1.bin")
    for copy in tacit.json("select", "--load", trunk, "--data", "cifar", "--count", 3, "--out", "some", *CPU)["copies"]:
        pixels = np.asarray(Image.open(tacit.folder / copy))
        assert np.array_equal(pixels.transpose(2, 0, 1).ravel(), records[int(Path(copy).stem), 1:])


def test_few_images_equal_images_and_bad_input(tacit, stripes, trunk):
    lone = stripes / "val/flat/0.png"
    done = tacit.run("select", "--load", trunk, "--data", lone, "--count", 3, *CPU)
    assert done.stdout == f"path\n{lone}\n" and "only 1 image(s)" in done.stderr
    save_rows(tacit.folder, "pool", np.ones((30, 4)))
    assert len(set(selected_rows(tacit, "--count", 5))) == 5
    one_class = ("--data", stripes, "--labeled", stripes / "val/flat", "--count", 3)
    assert "does not have two classes yet" in tacit.run("select", "--load", trunk, *one_class, *CPU).stderr

    save_rows(tacit.folder, "narrow", np.eye(3), "abc")
    for flags, message in [
        (("--data", "pool.npy"), "--count is missing"),
        (("--data", "pool.npy", "--count", 0), "at least 1"),
        (("--data", "pool.npy", "--count", 2, "--labeled", "narrow.npy"), "narrow.npy has 3"),
        (("--data", "pool.npy", "--count", 2, "--out", "copies"), "cannot be copied to --out: there is no such file"),
        (("--data", stripes, "--count", 2, "--out", stripes / "copies"), "would count as more of its images"),
    ]:
        assert message in tacit.run("select", *flags, *CPU, status=2).stderr
