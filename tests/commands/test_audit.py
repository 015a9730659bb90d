"""`tacit audit`, on made-up scenes and features with planted faults."""

import csv
import hashlib
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from conftest import CPU
from PIL import Image, ImageDraw, ImageEnhance, ImageOps


def scene(seed):
    """Blotches of several sizes, which have edges everywhere as a photograph does."""
    random = np.random.default_rng(seed)
    layers = (Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)) for side in (4, 9, 22))
    mean = np.mean([np.asarray(layer.resize((160, 120), Image.Resampling.BICUBIC)) for layer in layers], 0)
    return Image.fromarray(mean.astype(np.uint8))


def save_rows(folder, features, name="rows", **columns):
    np.save(folder / f"{name}.npy", features)
    with (folder / f"{name}.csv").open("w", newline="") as table:
        csv.writer(table).writerows([columns.keys(), *zip(*columns.values(), strict=True)])


def clusters(rows, classes=5, width=48, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return (random.normal(size=(classes, width))[labels] + 0.6 * random.normal(size=(rows, width))), labels


def table_of(path):
    with path.open(newline="", errors="surrogateescape") as table:
        return {row["path"]: row for row in csv.DictReader(table)}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def check_self_contained(self):
        assert not {tag for tag, _ in self.elements} & {"script", "a", "link", "iframe", "i"}
        assert {name for _, attributes in self.elements for name in attributes} <= {
            *("class", "title", "alt", "src", "charset", "name", "content", "lang", "http-equiv")
        }
        sources = [attributes["src"] for tag, attributes in self.elements if tag == "img"]
        assert sources and all(source.startswith("data:image/jpeg;base64,") for source in sources)


COPIES = {
    "small": lambda image: image.resize((64, 48)),
    "squashed": lambda image: image.resize((80, 120)),
    "cropped": lambda image: image.crop((30, 10, 150, 100)),
    "corner": lambda image: image.crop((60, 45, 160, 120)),
    "dim": lambda image: ImageEnhance.Brightness(image).enhance(0.5).resize((150, 110)),
    "swapped": lambda image: Image.merge("RGB", image.split()[::-1]).resize((150, 110)),
    "mirrored": lambda image: ImageOps.mirror(image.crop((0, 10, 130, 120))),
}


def test_pixels_decide_between_copies_and_lookalikes(tacit):
    """Each scene's features are as near to a stranger's as to its copy's."""
    paths = []
    for seed, (kind, change) in enumerate(COPIES.items()):
        paths += [f"{kind}-copy.jpg", f"{kind}.png", f"{kind}-stranger.png"]
        change(scene(seed)).save(tacit.folder / paths[-3], quality=40)
        scene(seed).save(tacit.folder / paths[-2])
        scene(100 + seed).save(tacit.folder / paths[-1])
    features = np.random.default_rng(0).normal(np.repeat(np.eye(len(COPIES)), 3, 0), 0.02)
    save_rows(tacit.folder, features, path=paths)
    assert tacit.json("audit", "rows.npy", *CPU)["near_duplicates"] == [[f"{k}.png", f"{k}-copy.jpg"] for k in COPIES]


def test_shapes_that_are_framed_alike_are_no_copies(tacit):
    random = np.random.default_rng(0)
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    sizes = random.uniform([0.4, 0.4, -0.5], [0.8, 0.8, 0.5], (80, 3))
    for i, (width, height, slant) in enumerate(sizes):
        inside = ((x + slant * y) / width) ** 2 + (y / height) ** 2 < 1
        levels = inside * random.normal(180, 40, x.shape).clip(0, 255)
        Image.fromarray(levels.astype(np.uint8)).save(tacit.folder / f"{i}.png")
    Image.open(tacit.folder / "7.png").save(tacit.folder / "80.png", "JPEG", quality=90)
    features = np.c_[np.r_[sizes, sizes[7:8] + 0.001], np.ones(81)]
    save_rows(tacit.folder, features, path=[f"{i}.png" for i in range(81)])
    assert [set(group) for group in tacit.json("audit", "rows.npy", *CPU)["near_duplicates"]] == [{"7.png", "80.png"}]


def form(seed):
    random, page = np.random.default_rng(seed), Image.new("L", (600, 800), 255)
    draw = ImageDraw.Draw(page)
    draw.rectangle((60, 90, 540, 170), fill=60)
    for top in range(200, 700, 40):
        draw.rectangle((70, top, 530, top + 40), outline=0, width=3)
        draw.text((90, top + 12), f"item {random.integers(10**5, 10**6)}", fill=0, font_size=16)
    return page


@pytest.mark.parametrize("count", [4, 60])
def test_forms_of_one_layout_are_no_copies(tacit, count):
    for seed in range(count):
        form(seed).save(tacit.folder / f"{seed}.png")
    form(1).save(tacit.folder / "1.jpg", quality=30)
    form(2).resize((300, 400)).save(tacit.folder / "2.jpg")
    features = np.random.default_rng(0).normal(1, 0.1, (count, 16))
    paths = [*(f"{seed}.png" for seed in range(count)), "1.jpg", "2.jpg"]
    save_rows(tacit.folder, np.r_[features, features[1:3] + 0.02], path=paths)
    groups = tacit.json("audit", "rows.npy", *CPU)["near_duplicates"]
    assert list(map(sorted, groups)) == [["1.jpg", "1.png"], ["2.jpg", "2.png"]]


def test_crowds_of_copies_and_blanks_hide_nothing(tacit):
    features, labels = clusters(60, classes=3)
    paths = [f"{seed}.png" for seed in range(60)]
    for seed, path in enumerate(paths):
        scene(seed).save(tacit.folder / path)
    scene(0).save(tacit.folder / "again.jpg")
    Image.new("L", (30, 30)).save(tacit.folder / "black.png")
    for name, source, row in (
        ("a", "0.png", features[0]),
        ("b", "again.jpg", features[0] + 0.1),
        ("c", "black.png", np.ones(48)),
    ):
        paths += [shutil.copy(tacit.folder / source, tacit.folder / f"{name}{i}.png").name for i in range(70)]
        features = np.r_[features, np.tile(row, (70, 1))]
    splits = ["val" if path.startswith("b") else "train" for path in paths]
    save_rows(tacit.folder, features, path=paths, label=[1, *labels[1:], *[1] * 210], split=splits)
    found = tacit.json("audit", "rows.npy", *CPU)
    assert [len(group) for group in found["near_duplicates"]] == [141, 70] and len(found["leaks"]) == 70
    doubted = {path for path, row in table_of(tacit.folder / "audit.csv").items() if float(row["label_score"] or 0) > 0}
    assert doubted == set(found["near_duplicates"][0])
    assert sum(outlier["flagged"] and not outlier["blank"] for outlier in found["outliers"]) < 6


def test_no_picture_is_lost_by_deleting_the_spare_copies(tacit):
    for name, seed in (("ok/real", 0), ("ok/part", 1), ("bad/part", 1), ("ok/twice", 2)):
        (tacit.folder / name).parent.mkdir(exist_ok=True)
        scene(seed).save(tacit.folder / f"{name}.png")
    (tacit.folder / "ok/link.png").symlink_to("real.png")
    names = ("ok/link", "ok/real", "ok/part", "bad/part", "ok/twice", "bad/../ok/twice")
    save_rows(tacit.folder, np.eye(3).repeat(2, 0), path=[f"{name}.png" for name in names], label=[0, 0, 0, 1, 0, 0])
    assert len(tacit.json("audit", "rows.npy", *CPU)["near_duplicates"]) == 3
    assert [path for path, row in table_of(tacit.folder / "audit.csv").items() if row["keep"] == "no"] == [
        "ok/link.png"
    ]


def test_a_dim_deep_image_and_one_with_empty_bands_are_not_blank(tacit, trunk):
    (tacit.folder / "data").mkdir()
    for seed, gains in enumerate([[250] * 5] * 8 + [[3] * 5, [0, 0, 0, 250, 250], [0] * 5]):
        first, *rest = (Image.fromarray(np.asarray(scene(seed).convert("L"), np.uint16) * gain) for gain in gains)
        first.save(tacit.folder / f"data/{seed}.tif", save_all=True, append_images=rest)
    found = tacit.json("audit", "data", "--load", trunk, *CPU)
    assert [outlier["path"] for outlier in found["outliers"] if outlier["blank"]] == ["data/10.tif"]


def test_very_wide_features_are_judged_too(tacit):
    features, labels = clusters(40, classes=2, width=9000)
    labels[5] ^= 1
    save_rows(tacit.folder, features, label=labels)
    assert tacit.json("audit", "rows.npy", *CPU)["label_errors"][0]["path"] == "rows.npy[5]"


def test_a_folder_with_every_fault(tacit, stripes, trunk):
    data = shutil.copytree(stripes, tacit.folder / "data")
    Image.open(data / "train/slanted/0.png").save(data / "val/slanted/leak.jpg", quality=95)
    (data / "train/flat/2.png").rename(data / "train/upright/wrong.png")
    Image.new("RGB", (40, 40), (200, 30, 30)).save(data / "train/flat/blank.png")
    (data / "train/flat/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))

    def state():
        return {file: (hashlib.md5(file.read_bytes()).digest(), file.stat().st_mtime_ns) for file in data.rglob("*.*")}

    before = state()
    found = tacit.json("audit", "data", "--load", trunk, *CPU)
    assert state() == before and (found["images"], found["skipped"], found["neighbour_recall"]) == (95, 1, 1)
    leak = {"train": "data/train/slanted/0.png", "val": "data/val/slanted/leak.jpg"}
    assert leak in found["leaks"] and list(leak.values()) in found["near_duplicates"]
    worst = next(error for error in found["label_errors"] if "blank" not in error["path"])
    assert (worst["path"], worst["label"], worst["suggested"]) == ("data/train/upright/wrong.png", "upright", "flat")
    assert found["outliers"][0] == {"path": "data/train/flat/blank.png", "score": 2, "flagged": True, "blank": True}

    rows = table_of(tacit.folder / found["table"])
    assert rows.keys() == {str(file.relative_to(tacit.folder)) for file in before}
    assert sorted(path for cluster in found["clusters"] for path in cluster) == sorted(
        rows.keys() - {"data/train/flat/broken.png"}
    )
    assert all(None not in row.values() and None not in row for row in rows.values())
    assert [(rows[path]["findings"], rows[path]["keep"], rows[path]["split"]) for path in leak.values()] == [
        ("duplicate", "yes", "train"),
        ("duplicate leak", "no", "val"),
    ]
    assert rows["data/train/flat/broken.png"]["findings"] == "unreadable"
    assert rows["data/train/flat/blank.png"]["findings"].endswith("outlier blank")
    Page(tacit.folder / found["page"]).check_self_contained()

    apart = tacit.json("audit", "data/train", "--val", "data/val", "--load", trunk, "--out", "apart", *CPU, ranks=2)
    assert (apart["leaks"], apart["page"]) == (found["leaks"], "apart/audit.html")
    held = shutil.copytree(stripes, tacit.folder / "held")
    shutil.copytree(stripes / "train/upright", held / "test/upright")
    assert len(tacit.json("audit", "data/train", "--val", held, "--load", trunk, *CPU)["leaks"]) >= 24
    assert "are all among those of DATA" in tacit.refusal("audit", "data", "--val", "data/val", "--load", trunk)


def test_planted_faults_among_features_alone(tacit):
    random = np.random.default_rng(1)
    features, truth = clusters(600)
    labels = truth.copy()
    labels[100:130] = (labels[100:130] + random.integers(1, 5, 30)) % 5
    features[200:206] = random.normal(size=48) + random.normal(0, 0.6, (6, 48))  # Of one kind, and no class's.
    features[595:] = features[:5] * 3 + random.normal(0, 0.1, (5, 48))
    save_rows(tacit.folder, features, label=labels, split=["train"] * 590 + ["valid"] * 10)
    found = tacit.json("audit", "rows.npy", *CPU)

    def row_of(path):
        return int(path.removeprefix("rows.npy[").removesuffix("]"))

    assert found["leaks"] == [{"train": f"rows.npy[{row}]", "val": f"rows.npy[{595 + row}]"} for row in range(5)]
    assert len(found["near_duplicates"]) == 5
    errors = [error for error in found["label_errors"] if not 200 <= row_of(error["path"]) < 206]
    assert {row_of(error["path"]): int(error["suggested"]) for error in errors[:30]} == {
        row: truth[row] for row in range(100, 130)
    }
    assert [error["flagged"] for error in errors] == [True] * 30 + [False] * (len(errors) - 30)
    assert {row_of(outlier["path"]) for outlier in found["outliers"][:6]} == set(range(200, 206))
    for ranked in (found["label_errors"], found["outliers"]):
        scores = [entry["score"] for entry in ranked]
        assert len(scores) == 60 and scores == sorted(scores, reverse=True)

    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    nearest = np.argsort(-unit @ unit.T)[:, 1]
    assert [row_of(row["nearest"]) for row in table_of(tacit.folder / "audit.csv").values()] == nearest.tolist()
    assert tacit.json("audit", "rows.npy", *CPU[:-1], 2, ranks=2) == found


def test_a_class_of_two_kinds_and_a_small_class_are_not_doubted(tacit):
    features, kinds = clusters(400, classes=4)
    labels = np.where(kinds == 3, 0, kinds)
    features[:3], labels[:3] = np.random.default_rng(2).normal(size=48) + 0.6 * (features[:3] - features[4:7]), 9
    save_rows(tacit.folder, features, label=labels)
    assert not any(error["flagged"] for error in tacit.json("audit", "rows.npy", *CPU)["label_errors"])


def test_sets_too_small_or_too_plain_to_judge(tacit, stripes, trunk):
    def audit(data):
        done = tacit.run("audit", data, "--load", trunk, *CPU)
        return tacit.json("audit", data, "--load", trunk, *CPU), done.stderr

    found, said = audit(stripes / "val/flat/0.png")
    assert (found["images"], found["near_duplicates"], found["label_errors"]) == (1, [], []) and "No label" in said

    for name in ("a", "b"):
        (tacit.folder / "same" / name).mkdir(parents=True)
        for i in range(30):
            shutil.copy(stripes / "val/flat/0.png", tacit.folder / f"same/{name}/{i}.png")
    found, _ = audit("same")
    assert [len(group) for group in found["near_duplicates"]] == [60] == [len(c) for c in found["clusters"]]
    assert not any(outlier["flagged"] for outlier in found["outliers"])
    assert all(np.isfinite(error["score"]) for error in found["label_errors"])

    features, labels = clusters(21, classes=2)
    save_rows(tacit.folder, features, label=["rare", *labels[1:]])
    assert "the first is rare" in tacit.run("audit", "rows.npy", *CPU).stderr
    assert {error["label"] for error in tacit.json("audit", "rows.npy", *CPU)["label_errors"]} == {"0", "1"}

    np.save(tacit.folder / "zeros.npy", np.zeros((30, 4), np.float16))
    assert tacit.json("audit", "zeros.npy", *CPU)["images"] == 30


def test_bad_input_is_named_and_nothing_is_replaced(tacit, stripes):
    features, labels = clusters(20)
    save_rows(tacit.folder, features, label=labels)
    save_rows(tacit.folder, features, "short", label=labels[:19])
    save_rows(tacit.folder, np.where(np.arange(20)[:, None] == 11, np.nan, features), "spoilt", label=labels)
    (tacit.folder / "mine.html").write_text("<p>mine")
    for flags, message in [
        (("short.npy",), "short.npy has 20 rows, and short.csv lists 19"),
        (("spoilt.npy",), "row 11 of spoilt.npy is not finite"),
        (("absent",), "DATA names absent, which does not exist"),
        (("rows.npy", "--out", "rows.html"), "rows.csv exists, and this command did not write it"),
        (("rows.npy", "--out", "mine.html"), "mine.html exists, and this command did not write it"),
        (("rows.npy", "--out", "rows.npy"), "rows.npy cannot be made a folder"),
        (("rows.npy", "--val", stripes), "both images and stored features"),
        (("rows.npy", "--image-size", 32), "--image-size is for images"),
    ]:
        assert message in tacit.run("audit", *flags, *CPU, status=2).stderr
    assert (tacit.folder / "mine.html").read_text() == "<p>mine" and not list(tacit.folder.glob("audit*"))


def test_odd_names_stay_text(tacit, trunk):
    names = ["<img src=x onerror=alert(1)>", "=1+1", 'a,"b"', "two\nlines", "&amp; 猫", os.fsdecode(b"caf\xe9")]
    for seed, name in enumerate(names):
        for label in ("<i>", "=cmd"):
            (tacit.folder / "data" / label).mkdir(parents=True, exist_ok=True)
            scene(seed).save(tacit.folder / "data" / label / f"{name}.png")
    tacit.run("audit", "data", "--load", trunk, *CPU)
    rows = table_of(tacit.folder / "audit.csv")
    assert {Path(path).stem for path in rows} == set(names)
    assert {row["label"] for row in rows.values()} == {
        "<i>",
        "'=cmd",
    }
    search = ("search", "--load", trunk, "--data", "data", 'data/<i>/a,"b".png', "--top-k", 20, "--page", "found.html")
    tacit.run(*search, "--json", *CPU)
    for page in map(Page, (tacit.folder / "audit.html", tacit.folder / "found.html")):
        page.check_self_contained()
        assert all(name in page.text for name in (*names[:3], r"two\x0alines", names[4], r"caf\xe9"))

    for odd in tacit.folder.glob("data/*/caf*"):
        odd.unlink()
    tacit.run("embed", "--load", trunk, "--data", "data", "--out", "rows.npy", *CPU)
    from_rows, from_images = (tacit.json("audit", *data, *CPU) for data in (["rows.npy"], ["data", "--load", trunk]))
    assert from_rows == from_images and len(from_rows["near_duplicates"]) == 5
