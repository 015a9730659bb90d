"""How folders and archives are understood: splits, masks, chunks, re-identification, WebDataset's samples and zips."""

import io
import json
import os
import struct
import tarfile
import unicodedata
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from conftest import CPU
from probe import Refused, encode, first_batch, open_dataset, picture

PHOTO = encode(picture(24, 30), "JPEG")
PHOTO_PNG = encode(picture(24, 30, 1), "PNG")
MASK = encode(np.uint8(picture(24, 30)[..., 0] > 128) * 255, "PNG")
MASK_JPEG = encode(np.kron(np.uint8([[0, 255], [255, 0]]), np.ones((13, 15), np.uint8)), "JPEG")


def write(root: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def each(*patterns: str, content: bytes = PHOTO, count: int = 3) -> dict[str, bytes]:
    return {pattern.format(i): content for pattern in patterns for i in range(count)}


def tar(members) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def zipped(members: dict, method: int = zipfile.ZIP_DEFLATED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def labels(images) -> dict[str, int]:
    return Counter(label for _, label in images)


def folders(images) -> set[str]:
    return {os.path.dirname(name) for name, _ in images}


def noted(opened, words: str) -> bool:
    return any(words in note for note in opened.notes)


# ---- Splits ----


@pytest.mark.parametrize(
    ("train", "val", "other"),
    [
        ("train2017", "val2017", "test2017"),
        ("train2017", "val2017", "train2014"),
        ("Training", "Testing", "extra"),
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred"),
        ("train_images", "test_images", "figures"),
        ("training_set", "test_set", "single_prediction"),
        ("TrainSet", "valset", "TestSet"),
        ("TRAIN", "dev", "test"),
        ("Train Data", "Validation Data", "Test Data"),
        ("cars_train", "cars_test", "devkit"),
        ("ILSVRC2012_img_train", "ILSVRC2012_img_val", "ILSVRC2012_img_test"),
        ("train", "val", "train_extra"),
        ("train_mini", "val", "public_test"),
        ("train", "public_test", "extra"),
        ("data_256", "val_256", "test_256"),
    ],
)
@pytest.mark.parametrize("classes", [[""], ["cat", "dog"]])
def test_splits_under_their_usual_names(tmp_path, train, val, other, classes):
    write(tmp_path, {os.path.join(top, name, "1.jpg"): PHOTO for top in (train, val, other) for name in classes})
    opened = open_dataset(tmp_path)
    assert opened.train == [(os.path.join(train, name, "1.jpg"), name) for name in classes]
    assert opened.val == [(os.path.join(val, name, "1.jpg"), name) for name in classes]
    assert noted(opened, f"{tmp_path}/{other}/")


@pytest.mark.parametrize(
    "names",
    [
        ["boat", "bullet_train", "test_tube"],
        ["bullet_train", "test_tube"],
        ["boat", "test_tube", "train"],
        ["gallery", "kitchen", "train"],
        ["ball", "doll", "train_set"],
        ["ann", "bob", "dev", "eve", "train"],
        ["contest", "restraint", "valley"],
        ["control", "test"],
        ["bullet_train", "bus", "test"],
    ],
)
def test_classes_that_sound_like_splits(tmp_path, names):
    assert open_dataset(write(tmp_path, {f"{name}/1.jpg": PHOTO for name in names})).classes == names


def test_splits_inside_classes_or_joined_to_them(tmp_path):
    for n, pattern in enumerate(("{name}/{split}/1.jpg", "{split}_{name}/1.jpg")):
        paths = {s: [(pattern.format(name=c, split=s), c) for c in ("cat", "dog")] for s in ("train", "test")}
        opened = open_dataset(write(tmp_path / str(n), {path: PHOTO for split in paths.values() for path, _ in split}))
        assert (opened.train, opened.val) == (paths["train"], paths["test"])


def test_a_split_in_parts_and_a_set_with_no_training_split(tmp_path):
    opened = open_dataset(write(tmp_path / "a", each("train_1/{}.jpg", "train_2/{}.jpg", "val/{}.jpg")))
    assert (folders(opened.train), folders(opened.val), opened.classes) == ({"train_1", "train_2"}, {"val"}, [])
    opened = open_dataset(write(tmp_path / "b", each("val2017/{}.jpg", "test2017/{}.jpg")))
    assert (folders(opened.train), opened.val, opened.classes) == ({"val2017"}, [], [])


@pytest.mark.parametrize("pack", [None, tar, zipped])
def test_a_flat_validation_folder(tmp_path, pack):
    def opened(name, files):
        return open_dataset(write(tmp_path, {name: pack(files)}) / name if pack else write(tmp_path / name, files))

    files = each("set/train/n1/images/{}.JPEG", "set/train/n2/images/{}.JPEG", "set/val/images/val_{}.JPEG")
    bare = opened("bare", files)
    assert (bare.classes, labels(bare.val)) == (["n1", "n2"], {"": 3})
    assert noted(bare, "give --val a table")
    lines = b"val_2.JPEG\tn1\t0\t0\t9\t9\r\nval_0.JPEG\tn2\t0\t0\t9\t9\r\nval_1.JPEG\tn1\t0\t0\t9\t9"
    tiny = opened("tiny", files | {"set/val/val_annotations.txt": lines})
    assert ([label for _, label in tiny.val], labels(tiny.train)) == (["n2", "n1", "n1"], {"n1": 3, "n2": 3})
    assert tiny.notes == []


def test_unicode_forms_are_one_class_in_the_order_that_checkpoints_hold(tmp_path):
    """Decomposed, "é" comes before "f". Composed, it comes after."""
    pixel = b"P6 1 1 255 abc"
    opened = {}
    for name, first in (("plain", "e"), ("accented", unicodedata.normalize("NFD", "é"))):
        files = {f"train/{first}/1.ppm": pixel, "train/f/2.ppm": pixel}
        opened[name] = open_dataset(write(tmp_path / name, files | {"val/é/3.ppm": pixel}))
    assert opened["accented"].classes == ["é", "f"]
    assert opened["accented"].val == [("val/é/3.ppm", "é")]
    assert opened["accented"].fingerprint == opened["plain"].fingerprint


# ---- Masks ----


@pytest.mark.parametrize(
    ("image", "mask", "content"),
    [
        ("images/{}.jpg", "masks/{}.png", MASK),
        ("images/{}.jpg", "masks/{}.jpg", MASK_JPEG),
        ("rgb/{}.png", "depth/{}.png", PHOTO_PNG),
        ("images/{}_training.tif", "1st_manual/{}_manual1.gif", MASK),
        ("CXR_png/c_{}.png", "Labels/c_{}.png", MASK),
        ("VOC/JPEGImages/2007_{}.jpg", "VOC/SegmentationClass/2007_{}.png", MASK),
        ("leftImg8bit/a/a_{}_leftImg8bit.png", "gtFine/a/a_{}_gtFine_labelIds.png", MASK),
        ("images/pug_{}.jpg", "annotations/trimaps/pug_{}.png", MASK),
        ("scans/00{}.png", "ground_truth/00{}_mask.png", MASK),
        ("train/{}.jpg", "train_masks/{}_mask.gif", MASK),
        ("x{}.png", "x{}_mask.png", MASK),
        ("benign ({}).png", "benign ({})_mask_1.png", MASK),
        ("{}_sat.jpg", "{}_mask.png", MASK),
        ("img_{}.png", "mask_{}.png", MASK),
        ("volume-{}.png", "segmentation-{}.png", MASK),
        ("image_2/{}.png", "instance/{}.png", MASK),
        ("img/{}.png", "lbl/{}.png", MASK),
        ("ISIC_{}.jpg", "ISIC_{}_segmentation.png", MASK),
    ],
)
def test_masks_are_left_out(tmp_path, image, mask, content):
    opened = open_dataset(write(tmp_path, each(image) | each(mask, content=content)))
    assert opened.train == [(name, "") for name in each(image)]
    assert noted(opened, "left out 3 mask(s)")


def test_masks_leave_splits_and_classes_as_they_are(tmp_path):
    images = each(*(f"{split}/{name}/images/{{}}.jpg" for split in ("train", "val") for name in ("ill", "well")))
    masks = {name.replace("images", "masks").replace("jpg", "png"): MASK for name in images}
    opened, control = open_dataset(write(tmp_path / "a", images | masks)), open_dataset(write(tmp_path / "b", images))
    assert (opened.train, opened.val, opened.fingerprint) == (control.train, control.val, control.fingerprint)
    assert len(open_dataset(tmp_path / "a/val/ill/masks").train) == 3


def test_a_folder_of_masks_is_no_empty_class(tacit):
    write(
        tacit.folder / "set", each("cat/c{}.jpg", "dog/d{}.jpg") | each("masks/c{}.png", "masks/d{}.png", content=MASK)
    )
    tiny = ("--arch", "resnet18", "--width", 0.0625, "--image-size", 16, "--batch", 4, "--epochs", 1)
    assert "2 classes" in tacit.run("finetune", "--data", "set", *tiny, *CPU).stderr


@pytest.mark.parametrize(
    "patterns",
    [
        ["mask/{}.png", "no_mask/{}.jpg"],
        ["face/{}.jpg", "mask/{}.png"],
        ["mask/{}.png", "normal_images/{}.jpg"],
        ["with_mask/{}_Mask.png", "without/{}.jpg"],
        ["bottles/{}.jpg", "labels/{}.png"],
        ["Audi/{}.jpg", "Ford GT/{}.jpg"],
        ["annotations/{}.jpg", "charts/{}.jpg", "tables/{}.jpg"],
    ],
)
def test_classes_that_sound_like_masks(tmp_path, patterns):
    files = {name: PHOTO_PNG if name.endswith("png") else PHOTO for name in each(*patterns)}
    opened = open_dataset(write(tmp_path, files))
    assert (opened.train, opened.notes) == ([(name, os.path.dirname(name)) for name in files], [])


# ---- Chunks ----


@pytest.mark.parametrize(
    ("name", "are_chunks"),
    [
        (lambda k, i: f"{k:05}/{4 * k + i:09}.jpg", True),
        (lambda k, i: f"{k + 7:05}/{k + 7:05}{3 * i:04}.jpg", True),  # img2dataset, with failed downloads
        (lambda k, i: f"{1000 * k:05}/{1000 * k + i:05}.png", True),  # FFHQ
        (lambda k, i: f"{k:05}/img{1000 * k + i:08}.png", True),
        (lambda k, i: f"images_{k + 1:03}/images/{i}.png", True),
        (lambda k, i: f"HAM10000_images_part_{k}/{i}.jpg", True),
        (lambda k, i: f"DCIM/10{k}CANON/IMG_{i}.JPG", True),
        (lambda k, i: f"{k}f/{k}f{i:030x}.jpg", True),
        (lambda k, i: f"{k:05}/00000_{i:05}.ppm", False),  # GTSRB
        (lambda k, i: f"{k:05}/{i:05}.jpg", False),
        (lambda k, i: f"{k}/{3 * i + k}.png", False),  # MNIST
        (lambda k, i: f"{k}/{4 * k + i:05}.png", False),
        (lambda k, i: f"{k + 1:04}/{k + 1:04}{i:03}.png", False),
        (lambda k, i: f"class_{k}/{4 * k + i}.jpg", False),
        (lambda k, i: f"part_{3001 + 17 * k}/{i}.jpg", False),
        (lambda k, i: f"volume_{10 + 20 * k}/{i}.jpg", False),
    ],
)
def test_numbered_folders(tmp_path, name, are_chunks):
    opened = open_dataset(write(tmp_path, {name(k, i): PHOTO for k in range(3) for i in range(4)}))
    assert (len(opened.train), len(opened.classes)) == (12, 0 if are_chunks else 3)
    assert noted(opened, "--subfolders classes") == are_chunks


def test_classes_inside_chunks(tmp_path):
    opened = open_dataset(write(tmp_path, each("part1/cat/{}.jpg", "part2/cat/{}.jpg", "part2/dog/{}.jpg")))
    assert labels(opened.train) == {"cat": 6, "dog": 3}


def test_classes_filed_by_their_initials(tmp_path):
    places = write(tmp_path / "places", each("a/abbey/{}.jpg", "a/alley/{}.jpg", "b/bar/{}.jpg"))
    assert open_dataset(places).classes == ["abbey", "alley", "bar"]
    letters = write(tmp_path / "letters", each("a/arial/{}.jpg", "b/arial/{}.jpg", "b/bodoni/{}.jpg"))
    assert open_dataset(letters).classes == ["a", "b"]


def test_a_table_among_the_images_is_pointed_out(tmp_path):
    opened = open_dataset(write(tmp_path, each("train/{}.jpg") | {"train/metadata.csv": b"file_name,label\n0.jpg,cat"}))
    assert noted(opened, "only if the table is given as the data")


def test_subfolders_flag_settles_it(tacit):
    write(tacit.folder, each("a/batch1/{}.jpg", "a/batch2/{}.jpg", "b/00000/{}.jpg", "b/00001/{}.jpg"))
    write(tacit.folder, each("c/images/{}.jpg") | each("c/masks/{}.png", content=MASK))
    write(tacit.folder, each("d/00{}.tar", content=tar(each("{}.jpg")), count=2))
    assert "--subfolders none" in tacit.json("check", "b")["notes"][0]
    for data, choice, count in (("a", "classes", 2), ("b", "none", 0), ("c", "classes", 2), ("d", "classes", 2)):
        assert len(open_dataset(tacit.folder / data).classes) == 2 - count
        found = tacit.json("check", data, "--subfolders", choice)
        assert (len(found["classes"]), found["usable"]) == (count, 6)


# ---- Cameras' raw files ----


@pytest.mark.parametrize("pack", [None, tar, zipped])
def test_raw_files_are_left_out(tmp_path, pack):
    thumbnail = encode(picture(), "TIFF")
    files = {"1.jpg": PHOTO, "1.DNG": thumbnail, "2.nef": thumbnail, "3.CR3": b"\0\0\0\x18ftypcrx "}
    opened = open_dataset(write(tmp_path, {"a.zip": pack(files)} if pack else files))
    assert len(opened.train) == 1
    assert noted(opened, "left out 3 raw file(s)")


# ---- Re-identification ----

MARKET = ("{id}_c{camera}s1_{frame:06}_00.jpg", "bounding_box_train", "bounding_box_test", "query")
LIKE_MARKET = {
    "DukeMTMC-reID": ("{id}_c{camera}_f{frame:07}.jpg", "bounding_box_train", "bounding_box_test", "query"),
    "CUHK03-NP": ("{id}_c{camera}_{frame}.png", "bounding_box_train", "bounding_box_test", "query"),
    "VeRi-776": ("{id}_c{camera:03}_{frame:08}_0.jpg", "image_train", "image_test", "image_query"),
    "sorted": ("{id}/" + MARKET[0], "train", "gallery", "query"),
}


def write_reid(root: Path, pattern: str, train: str, gallery: str, query: str) -> Path:
    """Junk, half the distractors and the query's own camera have copies of it, so each rule changes the scores."""
    lists = {train: [], gallery: [], query: []}

    def add(split, identity, camera, frame, person, seen_by=None):
        share = 0.08 * (person - 4) if person > 4 else 0.3
        pixels = (1 - share) * picture(16, 8, person) + share * picture(16, 8, 100 * person + (seen_by or camera))
        name = f"{split}/" + pattern.format(id=identity, camera=camera, frame=frame)
        write(root, {name: encode(np.uint8(pixels), "PNG")})
        lists[split].append(f"{name} {int(identity)} {camera}\n")

    for person in range(1, 11):
        for camera in (1, 2, 3):
            add(train if person <= 4 else gallery, f"{person:04}", camera, 1, person)
        if person > 4:
            add(query, f"{person:04}", 1, 0, person)
            add(gallery, "-1", 2, person, person, seen_by=1)
            add(gallery, "0000", 3, person, person if person % 2 else person + 20, seen_by=1)
    write(root, {"gt_bbox/" + pattern.format(id="0001", camera=1, frame=1): PHOTO, "gt_query/0001_good.mat": b"MATLAB"})
    for split, name in ((train, "train"), (gallery, "gallery"), (query, "query")):
        (root / f"{name}.txt").write_text("".join(lists[split]))
    return root


def test_reid_sets_score_as_their_lists_do(tacit):
    def scores(result):
        return {name: result[name] for name in ("rank1", "rank5", "map")}

    write_reid(tacit.folder / "market", *MARKET)
    train = ("identity", *CPU, "--arch", "resnet18", "--width", 0.0625, "--batch", 4, "--epochs", 1, "--lr", 0.001)
    lists = ("--val", "market/gallery.txt", "--query", "market/query.txt")
    control = scores(tacit.json(*train, "--data", "market/train.txt", *lists, "--logdir", "control"))
    assert 0 < control["rank1"] <= 50
    assert scores(tacit.json(*train, "--data", "market", "--logdir", "run")) == control

    for name, layout in LIKE_MARKET.items():
        write_reid(tacit.folder / name, *layout)
    files = [path for path in (tacit.folder / "market").rglob("*") if path.is_file()]
    write(tacit.folder, {"market.zip": zipped({str(p.relative_to(tacit.folder)): p.read_bytes() for p in files})})
    rows = [
        f"market/{line.replace(' ', ',')},{split}\n"
        for split in ("train", "query", "gallery")
        for line in (tacit.folder / f"market/{split}.txt").read_text().splitlines()
    ]
    (tacit.folder / "all.csv").write_text("path,label,camera,split\n" + "".join(rows))
    for flags in (
        (),
        *(("--val", name) for name in (*LIKE_MARKET, "market.zip", "all.csv")),
        ("--data", "market"),
        ("--val", "market/bounding_box_test", "--query", "market/query"),
        ("--val", "sorted/gallery", "--query", "market"),
    ):
        assert scores(tacit.json("eval", "--load", "run", *CPU, *flags)) == control, flags

    tacit.run("embed", "--load", "run", *CPU, "--data", "market", "--out", "rows.npy")
    assert len(np.load(tacit.folder / "rows.npy")) == len(rows) + 1


def test_reid_names_are_labels(tmp_path):
    opened = open_dataset(write_reid(tmp_path / "sets/detected", *MARKET))
    assert labels(opened.train) == {f"{person:04}": 3 for person in range(1, 5)}
    assert (labels(opened.val)[""], labels(opened.val)["0000"], len(opened.val)) == (6, 6, 30)
    write_reid(tmp_path / "sets/labeled", *MARKET)
    with pytest.raises(Refused, match=r"several sets.*detected/"):
        open_dataset(tmp_path / "sets")
    assert open_dataset(write(tmp_path / "wells", each("00{}_c1.png", "00{}_c2_z1.png"))).classes == []


# ---- WebDataset's samples ----


@pytest.mark.parametrize("key", ["{:04}", "2024.05.{:02}", "v1.2/{}", "photo.n{}.final"])
@pytest.mark.parametrize(
    ("image", "fields"),
    [
        ("jpg", ["jpg", "cls"]),
        ("jpg", ["CLS", "jpg"]),
        ("jpg", ["jpg", "json", "txt"]),
        ("jpg", ["seg.png", "jpg", "png", "cls"]),
        ("input.png", ["depth.png", "input.png", "output.cls"]),
        ("left.jpg", ["left.jpg", "right.jpg", "cls"]),
    ],
)
def test_a_sample_gives_one_image_and_its_label(tmp_path, key, image, fields):
    def content(field, label):
        texts = {"cls": f"{label}\n", "json": json.dumps({"url": "a label", "label": label}), "txt": "a cat"}
        return texts.get(field.lower().split(".")[-1], "").encode() or PHOTO

    keys = [key.format(n) for n in range(6)]
    members = {f"{key}.{field}": content(field, n % 3) for n, key in enumerate(keys) for field in fields}
    opened = open_dataset(write(tmp_path, {"a.tar": tar(members)}))
    assert opened.train == [(f"a.tar:{key}.{image}", str(n % 3)) for n, key in enumerate(keys)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_key_that_comes_again_is_another_sample(tmp_path, order):
    samples = [[(f"{n % 2}.jpg", PHOTO), (f"{n % 2}.cls", b"%d" % n)][::order] for n in range(4)]
    opened = open_dataset(write(tmp_path, {"a.tar": tar([member for sample in samples for member in sample])}))
    assert [label for _, label in opened.train] == list("0213")


def test_samples_without_labels(tmp_path):
    members = {f"{n}.{field}": PHOTO for n in range(3) for field in ("jpg", "normals.png")}
    assert len(open_dataset(write(tmp_path / "a", {"a.tar": tar(members)})).train) == 3
    assert len(open_dataset(write(tmp_path / "b", {"a.tar": tar(each("cat.{}.jpg", "dog.{}.jpg"))})).train) == 6


def test_folders_name_the_classes_that_json_numbers(tmp_path):
    members = each("cat/{}.jpg", "dog/{}.jpg")
    members |= each("cat/{}.json", content=b'{"label": 1}') | each("dog/{}.json", content=b'{"label": 0}')
    assert open_dataset(write(tmp_path, {"a.tar": tar(members)})).classes == ["cat", "dog"]


# ---- Archives' names ----


@pytest.mark.parametrize(("extension", "pack"), [("tar", tar), ("zip", zipped)])
@pytest.mark.parametrize(
    ("names", "train", "val"),
    [
        ("n01440764 n01443537", {"n01440764": 3, "n01443537": 3}, {}),
        ("boat bullet_train test_tube", {"boat": 3, "bullet_train": 3, "test_tube": 3}, {}),
        ("boat train", {"boat": 3, "train": 3}, {}),
        ("0 1", {"0": 3, "1": 3}, {}),
        ("class_001 class_002", {"class_001": 3, "class_002": 3}, {}),
        ("cat-000 cat-001 dog-000", {"cat": 6, "dog": 3}, {}),
        ("train/boat train/bullet_train val/bullet_train", {"boat": 3, "bullet_train": 3}, {"bullet_train": 3}),
        ("train/n01 train/n02 ILSVRC2012_img_val", {"n01": 3, "n02": 3}, {"": 3}),
        ("cat/000 dog/000", {"cat": 3, "dog": 3}, {}),
        ("00000 00001", {"": 6}, {}),
        ("laion-099 laion-100", {"": 6}, {}),
        ("part1 part2", {"": 6}, {}),
        ("flowers-0 flowers-1", {"": 6}, {}),
        ("mine_train theirs_val", {"": 3}, {"": 3}),
        ("train-00-of-02 train-01-of-02 validation-00-of-01", {"": 6}, {"": 3}),
        ("cars_train cars_test", {"": 3}, {"": 3}),
        ("train2017 val2017 unlabeled2017", {"": 3}, {"": 3}),
    ],
)
def test_what_archives_are_named_for(tmp_path, extension, pack, names, train, val):
    opened = open_dataset(write(tmp_path, {f"{name}.{extension}": pack(each("{}.JPEG")) for name in names.split()}))
    assert (labels(opened.train), labels(opened.val)) == (train, val)


@pytest.mark.parametrize("inner", ["{name}/", "images/", "cls"])
def test_a_class_is_no_split_whatever_its_archive_holds(tmp_path, inner):
    names = ["boat", "bullet_train", "train"]
    for name in names:
        members = each("{}.jpg") | each("{}.cls", content=name.encode())
        write(tmp_path, {f"{name}.tar": tar(members if inner == "cls" else each(inner.format(name=name) + "{}.jpg"))})
    assert labels(open_dataset(tmp_path).train) == dict.fromkeys(names, 3)


def test_archives_of_classes_with_splits_inside(tmp_path):
    opened = open_dataset(
        write(tmp_path, dict.fromkeys(("cat.zip", "dog.zip"), zipped(each("train/{}.jpg", "val/{}.jpg"))))
    )
    assert labels(opened.train) == labels(opened.val) == {"cat": 3, "dog": 3}


def test_a_tar_of_tars_gives_the_batches_of_its_folder(tmp_path):
    images = {
        name: {f"{name}_{i}.JPEG": encode(picture(seed=i + k), "JPEG") for i in (0, 2)} for k, name in enumerate("ab")
    }
    for name, files in images.items():
        write(tmp_path / "folder" / name, files)
    write(tmp_path, {"all.tar": tar({f"{name}.tar": tar(files) for name, files in images.items()})})
    assert open_dataset(tmp_path / "all.tar").fingerprint == open_dataset(tmp_path / "folder").fingerprint
    assert np.array_equal(first_batch(tmp_path / "all.tar", 4, (16, 16)), first_batch(tmp_path / "folder", 4, (16, 16)))


# ---- Zip archives ----


class Pipe(io.BytesIO):
    """What is written here has its sizes after its data."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("form", ["stored", "deflated", "zip64", "streamed", "commented", "several"])
def test_a_zip_gives_the_batches_of_its_folder(tmp_path, monkeypatch, form):
    names = [f"photos/train/{label}/{i}.png" for label in ("dog", "chèvre") for i in range(4)] + ["photos/val/dog/x"]
    files = {name: encode(picture(160, 200, seed), "PNG") for seed, name in enumerate(names)}  # Over 64 KiB each.
    files |= {"__MACOSX/photos/train/dog/._0.png": b"\0\5\x16\7", "photos/.DS_Store": b"", "photos/README": b"Hello"}
    folder = write(tmp_path / "folder", files)
    if form == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    count = 2 if form == "several" else 1
    for part in range(count):
        file = Pipe() if form == "streamed" else io.BytesIO()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_STORED if form == "stored" else zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("photos/", b"")
            for name in list(files)[part::count]:
                archive.writestr(name, files[name])
            archive.comment = 60000 * b"c" if form == "commented" else b""
        write(tmp_path, {f"zips/{part}.zip": file.getvalue()})
    data = tmp_path / ("zips" if form == "several" else "zips/0.zip")
    plain, packed = open_dataset(folder), open_dataset(data, root=tmp_path / "zips")
    assert packed.val == [("0.zip:photos/val/dog/x", "dog")]
    assert (packed.classes, packed.fingerprint) == (plain.classes, plain.fingerprint)
    assert np.array_equal(first_batch(data, 8, (16, 16)), first_batch(folder, 8, (16, 16)))


def test_a_zip_past_4_gib_without_zip64(tmp_path):
    """As macOS writes it, the offsets and the count wrap around. The gap is a hole in the file."""
    whole = bytearray(zipped({"a/1.jpg": PHOTO, "b/2.jpg": PHOTO, "c/3.png": PHOTO_PNG}, zipfile.ZIP_STORED))
    second, third = (entry.header_offset for entry in zipfile.ZipFile(io.BytesIO(whole)).infolist()[1:])
    directory = whole.index(b"PK\1\2")
    struct.pack_into("<I", whole, whole.index(b"PK\1\2", directory + 1) + 42, 2**31)
    struct.pack_into("<HH", whole, len(whole) - 14, 1, 1)
    with open(tmp_path / "a.zip", "wb") as file:
        for offset, piece in ((0, whole[:second]), (2**31, whole[second:third]), (2**32 + third, whole[third:])):
            file.seek(offset)
            file.write(piece)
    folder = write(tmp_path / "folder", {"a/1.jpg": PHOTO, "b/2.jpg": PHOTO, "c/3.png": PHOTO_PNG})
    assert open_dataset(tmp_path / "a.zip").fingerprint == open_dataset(folder).fingerprint


def test_zip_names_in_other_encodings(tmp_path):
    with_field = zipfile.ZipInfo("DD/1.jpg")
    field = struct.pack("<BI", 1, zlib.crc32("猫/1.jpg".encode("gbk"))) + "猫/1.jpg".encode()
    with_field.extra = struct.pack("<HH", 0x7075, len(field)) + field
    whole = zipped({"AAAAA/1.jpg": PHOTO, "BBBB/1.jpg": PHOTO, "dog\\1.jpg": PHOTO, with_field: PHOTO})
    for old, new in ((b"AAAAA/", "rosé/".encode()), (b"BBBB/", "café/".encode("cp437")), (b"DD/", "猫/".encode("gbk"))):
        whole = whole.replace(old, new)
    assert open_dataset(write(tmp_path, {"a.zip": whole})).classes == ["café", "dog", "rosé", "猫"]


def test_zips_that_cannot_be_read_say_why(tmp_path):
    whole = zipped({"a/1.jpg": PHOTO})
    entry = whole.index(b"PK\1\2")

    def changed(offset, layout, *values):
        content = bytearray(whole)
        struct.pack_into(layout, content, offset, *values)
        return bytes(content)

    noise = zipped({"a/1.jpg": np.random.default_rng(0).bytes(200_000)})
    size = noise.index(b"PK\1\2") + 24
    for name, content, message in [
        ("a.zip", whole[:-30], "a.zip is damaged: it is cut short"),
        ("a.zip", changed(entry + 8, "<H", 1), "a.zip:a/1.jpg is encrypted"),
        ("a.zip", zipped({"a/1.jpg": PHOTO}, zipfile.ZIP_LZMA), "a/1.jpg is compressed with LZMA"),
        ("a.zip", changed(entry + 24, "<I", 2**31), "a/1.jpg claims far more bytes"),
        ("a.zip", noise[:size] + struct.pack("<I", 100 << 20) + noise[size + 4 :], "would unpack to 100 MiB"),
        ("a.zip", changed(entry + 20, "<I", 2**20), "entries overlap"),
        ("a.zip", changed(entry + 16, "<I", 7), "a/1.jpg: it does not match its checksum"),
        ("a.zip", changed(len(whole) - 18, "<H", 2)[50:], "one part of a split archive"),
        ("a.zip", zipped({"train.zip": whole}), "no images.*inside archives"),
        ("a.zip", zipped({}), "there are no images"),
        ("a.xlsx", zipped({"[Content_Types].xml": b"", "xl/media/1.jpg": PHOTO}), "spreadsheet.*CSV"),
        ("a.npz", zipped({"images.npy": b""}), "holds NumPy arrays"),
        ("a.pth", zipped({"archive/data.pkl": b""}), "PyTorch file.*--load"),
    ]:
        with pytest.raises(Refused, match=message):
            open_dataset(write(tmp_path, {name: content}) / name)


def test_zips_beside_images(tmp_path):
    backup = zipped(each("{}.jpg"))
    assert len(open_dataset(write(tmp_path / "a", each("{}.jpg", count=2) | {"backup.zip": backup})).train) == 2
    assert len(open_dataset(write(tmp_path / "b", {"preview.jpg": PHOTO, "set.zip": backup})).train) == 3
    others = {"1.jpg": PHOTO, "code.zip": zipped({"a.py": b""}), "report.docx": backup}
    assert open_dataset(write(tmp_path / "c", others)).train == [("1.jpg", "")]
