"""Tables as data sets ship them: ids, paths in any column, splits, one-hot labels, tags and Unicode's forms."""

import csv
import json
import shutil
import unicodedata
from pathlib import Path

import pytest
from conftest import CPU
from probe import Refused, encode, open_dataset, picture

CLASSES = ["cat", "dog", "train"]
ROWS = [(f"{n + 1:03}", CLASSES[n // 4]) for n in range(12)]
MORE_ROWS = [(f"{n:03}", "") for n in range(13, 25)]
JPEGS = [encode(picture(16, 16, seed), "JPEG") for seed in range(24)]


def put(root: Path, *names: str) -> None:
    for n, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(JPEGS[n % len(JPEGS)])


def put_rows(root: Path, pattern: str = "train/{id}.jpg", rows=ROWS) -> list:
    """Returns each image's path and class."""
    images = [(pattern.format(id=stem, label=label, part=n % 2), label) for n, (stem, label) in enumerate(rows)]
    put(root, *(path for path, _ in images))
    return images


def write(path: Path, header: str, line) -> Path:
    """`line` is a pattern, or a function of the row's number that gives one."""
    lines = [header] if header else []
    for n, (stem, label) in enumerate(ROWS):
        pattern = line if isinstance(line, str) else line(n)
        lines.append(pattern.format(id=stem, path=f"train/{stem}.jpg", label=label, n=n + 1, k=n // 4))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def read(folder: Path, header: str, line, name: str = "table.csv"):
    return open_dataset(write(folder / name, header, line), root=folder)


def counts(tacit, *arguments) -> tuple:
    report = tacit.json("check", *arguments, "--loader-threads", 1)
    return report["train"]["usable"], (report["val"] or {"usable": 0})["usable"], sorted(report["classes"])


# ---- Ids ----


@pytest.mark.parametrize(
    "files",
    [
        "{id}.png",
        "train/{id}.jpg",
        "images/{id}.JPG",
        "train_images/{id}.tif",
        "jpeg/train/{id}.jpg",
        "images_part_{part}/{id}.jpg",
        "imgs/train/{label}/{id}.jpg",
        "a/b/c/d/e/{id}.jpg",
    ],
)
def test_ids_find_their_files(tmp_path, files):
    images = put_rows(tmp_path, files)
    opened = read(tmp_path, "id,breed", "{id},{label}")
    assert opened.train == images
    assert 'images from column "id", labels from "breed"; the images are in ' in opened.notes[0]
    paths = write(tmp_path / "paths.csv", "", lambda n: ",".join(images[n]))
    assert opened.fingerprint == open_dataset(paths).fingerprint


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("image,label", "{id}.jpg,{label}"),
        ("id,label", "{n},{label}"),  # A spreadsheet dropped the zeros.
        ("id;label", "{n},0;{label}"),
        (",id_code,diagnosis", "{n},{id},{label}"),
        ("Image,Id", "{id}.jpg,{label}"),
        ("subject,classname,img", "p{k},{label},{id}.jpg"),
        ("id,caption,label", '{id},"two\nlines, with ""quotes""",{label}'),
        ("id,mask_path,label", "{id},masks/{id}.png,{label}"),
        ("", "{id} {label}"),
        ("", "train/{id}\t{label}"),
    ],
)
def test_ids_however_written(tmp_path, header, line):
    images = put_rows(tmp_path)
    put_rows(tmp_path, "masks/{id}.png")
    assert read(tmp_path, header, line).train == images


def test_stray_quotes_swallow_no_rows(tmp_path):
    put_rows(tmp_path)
    assert len(read(tmp_path, "id,label", '{id},"{label}').train) == 12


def test_labels_that_are_also_the_names_of_images(tmp_path):
    put(tmp_path, *(f"train/{n}.png" for n in range(13)))
    assert read(tmp_path, "kind,id", "{k},{n}").train == [(f"train/{n + 1}.png", str(n // 4)) for n in range(12)]


def test_ids_that_two_folders_have(tmp_path):
    train, test, mine = (put_rows(tmp_path, folder + "/{id}.jpg") for folder in ("train", "test", "mine"))
    assert read(tmp_path, "id,label", "{id},{label}", "trainLabels.csv").train == train
    assert read(tmp_path, "id,label", "{id},{label}", "test.csv").train == test
    assert read(tmp_path, "id,label", "{id},{label}", "mine.csv").train == mine
    opened = read(tmp_path, "id,label,split", lambda n: "{id},{label}," + ("train", "test")[n % 2])
    assert (opened.train, opened.val) == (train[::2], test[1::2])
    with pytest.raises(Refused, match=r'line 2: "001" could be .*/001.jpg or .*/001.jpg.*--image-folder'):
        read(tmp_path, "id,label", "{id},{label}")

    for folder in ("test", "mine"):
        (tmp_path / folder / "012.jpg").unlink()
    assert read(tmp_path, "id,label", "{id},{label}").train == train  # Only it has them all.
    opened = read(tmp_path, "id,label", "{id},{label}", "test.csv")
    assert opened.train == test[:11] and "whose id has no image" in opened.notes[-1]


def test_names_that_every_class_folder_has(tmp_path):
    images = put_rows(tmp_path, "photos/{label}/{id}.jpg", [(str(n % 4), label) for n, (_, label) in enumerate(ROWS)])
    assert read(tmp_path, "file,label", lambda n: f"{n % 4}.jpg,{{label}}").train == images


def test_images_beside_the_tables_folder(tmp_path):
    images = put_rows(tmp_path, "images/{id}.jpg")
    put_rows(tmp_path, "annotations/trimaps/{id}.png")
    put_rows(tmp_path, "another_set/{id}.jpg")
    opened = read(tmp_path / "annotations", "", "{id} {label}", "trainval.txt")
    assert opened.train == [("../" + path, label) for path, label in images]


def test_lists_two_levels_down_as_voc_has_them(tmp_path):
    images = put_rows(tmp_path, "JPEGImages/{id}.jpg")
    put_rows(tmp_path, "SegmentationClass/{id}.png")
    opened = read(tmp_path / "ImageSets/Main", "", "{id} {label}", "train.txt")
    assert opened.train == [("../../" + path, label) for path, label in images]


@pytest.mark.parametrize("header", ["12", "12\nimage_id label"])
def test_a_count_of_the_rows_that_is_also_an_id(tmp_path, header):
    images = put_rows(tmp_path)
    assert read(tmp_path, header, "{id}.jpg {label}").train == images
    assert (
        read(tmp_path, "12\ncat dog train", lambda n: one_hot(n, " ", " 1", "-1").replace("{path}", "{id}.jpg")).train
        == images
    )
    assert len(read(tmp_path, "", lambda n: "{id} {label}" if n else "{id}").train) == 12


@pytest.mark.parametrize("start", ["CheXpert-v1.0/", "/kaggle/input/set/", "../input/set/", "C:\\Users\\me\\"])
def test_paths_from_another_machine(tmp_path, start):
    images = put_rows(tmp_path)
    opened = read(tmp_path, "Path,label", start + "{path},{label}")
    assert opened.train == images
    assert f"ignored {start} at the start" in opened.notes[0]


def test_paths_from_the_folder_above_the_tables(tmp_path):
    images = put_rows(tmp_path, "{label}/{id}.jpg", ROWS[:8] + [(stem, "fox") for stem, _ in ROWS[8:]])
    opened = read(tmp_path / "splits", "path,label", lambda n: ",".join(images[n]))
    assert opened.train == [("../" + path, label) for path, label in images]


def test_only_the_flag_drops_all_of_a_paths_folders(tacit):
    put_rows(tacit.folder, "{id}.jpg")
    with pytest.raises(Refused, match=r"cannot find /upload/test/001.jpg.*--image-folder"):
        read(tacit.folder, "path,label", "/upload/test/{id}.jpg,{label}")
    assert counts(tacit, "table.csv", "--image-folder", ".") == (12, 0, CLASSES)


def test_json_is_called_json(tmp_path):
    put_rows(tmp_path)
    with pytest.raises(Refused, match="it is JSON"):
        read(tmp_path, "", '{{"file_name": "{path}", "label": {k}}}', "metadata.jsonl")


def test_ids_that_are_missing_or_in_doubt(tmp_path):
    with pytest.raises(Refused, match=r"lists no images.*--image-folder"):
        read(tmp_path, "id,label", "{id},{label}")
    put_rows(tmp_path, rows=ROWS[:4])
    with pytest.raises(Refused, match=r"only 4 of the 12 images.*--image-folder"):
        read(tmp_path, "id,label", "{id},{label}")
    put_rows(tmp_path)
    assert read(tmp_path, "id,label", lambda n: "{id},{label}" if n < 11 else "Total,11").classes == CLASSES
    put_rows(tmp_path, "train/{id}.png")
    with pytest.raises(Refused, match="Write the extensions"):
        read(tmp_path, "id,label", "{id},{label}")


# ---- Columns ----


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("image_id class_id super_class_id path", "{n} {label} 1 {path}"),  # Stanford Online Products
        ("12\nimage_name item_id evaluation_status", "{path}   {label} train"),  # In-Shop
        ("", "{n}\t{label}\t{path}"),  # MXNet's .lst
        ("", "{n} {path} {label}"),
        ("", "{label} {path}"),
        ("Width,Height,Roi.X1,ClassId,Path", "16,16,{n},{label},{path}"),
        ("mask,image,kind", "masks/{id}.png,{path},{label}"),
        ("category,path,label", "pets,{path},{label}"),
        ("path,class_name,class_id", "{path},{label},{k}"),
        ("path,width,Remarks,fold,kind", "{path},16,blurred,{k},{label}"),
        ("path,label,invalid", "{path},{label},1"),
        ("# path,size,label", "{path},{n},{label}"),
        ("path,size,label", "{n},{path},5,{label}"),  # R's row names have no heading.
        ("Photos for training", "{path} {label} c1"),
    ],
)
def test_paths_and_labels_in_any_column(tmp_path, header, line):
    images = put_rows(tmp_path)
    put_rows(tmp_path, "masks/{id}.png")
    opened = read(tmp_path, header, line)
    suffix = " c1" if line.endswith("c1") else ""  # Only for identities is it a camera.
    assert opened.train == [(path, label + suffix) for path, label in images]
    assert ("splits from" in " ".join(opened.notes)) == ("status" in header)


def test_sentences_are_no_labels_unless_they_repeat(tmp_path):
    put_rows(tmp_path)
    assert read(tmp_path, "file_name,story", "{path},this is a photo of {id}").classes == []
    assert len(read(tmp_path, "file_name,story", "{path},this is a photo of {label}").classes) == 3


@pytest.mark.parametrize("line", ["{n} {path}", "{n},{path}", "{n} {id}.jpg"])
def test_a_rows_number_is_no_label(tmp_path, line):
    images = put_rows(tmp_path)
    opened = read(tmp_path, "", line)
    assert opened.train == [(path, "") for path, _ in images]
    assert "images from column 2, no labels" in opened.notes[0]


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("path,dx,sex", "{path},{label},f", 'either "dx" or "sex" could be the labels.*--label-column'),
        ("path,class,category", "{path},{label},pets", 'either "class" or "category".*--label-column'),
        ("", "{n} {k} 1 {path}", "either 2 or 3 could be the labels"),
        ("left,right,label", "{path},{path},{label}", 'either "left" or "right".*--path-column'),
        ("path,label,split", "{path},{label},{k}", r'line 2: "0" in column "split" is not train.*--split-column'),
        ("path,label,split", lambda n: "{path},{label}," + ("train" if n else "trian"), 'line 2: "trian"'),
        ("path,label,is_valid", lambda n: "{path},{label}," + ("0" if n else "?"), 'line 2: column "is_valid" should'),
        ("path,cat,dog", lambda n: "{path},0," + ("1" if n else "0.5"), 'line 2: column "dog" should be 0 or 1'),
        ("path,label,a,b", "{path},{label},train,train", 'either "a" or "b" could give the split'),
        ("path,breed,male,female", lambda n: f"{{path}},x,{n % 2},{1 - n % 2}", '--label-column "male".."female"'),
    ],
)
def test_doubts_name_their_flag(tmp_path, header, line, message):
    put_rows(tmp_path)
    with pytest.raises(Refused, match=message):
        read(tmp_path, header, line)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([-1, 0, 1], ["0", "1"]), ([-1, 1, 1], ["1", "-1"]), ([-2, -1, 0], ["0", "-1", "-2"])],
)
def test_minus_one_is_no_label_unless_the_labels_are_signed(tmp_path, labels, classes):
    put_rows(tmp_path)
    opened = read(tmp_path, "path,label", lambda n: f"{{path}},{labels[n // 4]}")
    assert opened.classes == classes
    assert any("gives 4 image(s) the label -1" in note for note in opened.notes) == ("-1" not in classes)


# ---- Splits ----


@pytest.mark.parametrize(
    ("header", "separator", "kept", "held"),
    [
        ("path,label,split", ",", "train", "test"),
        ("path,label,data set", ",", "TRAIN", "Valid"),
        ("path,label,Usage", ",", "Training", "PublicTest"),
        ("path,label,conjunto", ",", "train", "val"),
        ("path,breed,set", ",", "train", "validation"),
        ("path,label,set", ",", "tr", "te"),
        ("path,label,is_valid", ",", "False", "True"),
        ("path,breed,is_training_img", ",", "1", "0"),
        ("path,label,train,test", ",", "1,0", "0,1"),
        ("path,label,partition", ",", "0", "2"),
        ("path label split", " ", "train", "test"),
        ("", ",", "train", "test"),
        ("", " ", "train", "val"),
    ],
)
def test_split_columns(tmp_path, header, separator, kept, held):
    images = [(path, "big " + label) for path, label in put_rows(tmp_path)]
    opened = read(tmp_path, header, lambda n: separator.join(["{path}", "big {label}", kept if n % 4 else held]))
    assert opened.val == images[::4]
    assert opened.train == [image for image in images if image not in opened.val]
    assert "splits from" in opened.notes[0]


def test_numbered_splits(tacit):
    images = put_rows(tacit.folder)
    opened = read(tacit.folder, "", "{id}.jpg {k}", "list_eval_partition.txt")
    assert [path for path, _ in opened.train + opened.val] == [path for path, _ in images[:8]]
    assert (len(opened.val), opened.classes) == (4, [])
    with pytest.raises(Refused, match='mean train, val and test, give --split-column "split"'):
        read(tacit.folder, "path,y,split", lambda n: "{path},{label}," + "0012"[n % 4])
    assert counts(tacit, "table.csv", "--split-column", "split") == (6, 3, CLASSES)


def test_test_rows_are_never_trained_on(tmp_path):
    images = put_rows(tmp_path)
    opened = read(tmp_path, "path,split,label", lambda n: "{path}," + ("train", "val", "test", "")[n % 4] + ",{label}")
    assert (opened.train, opened.val) == (images[::4], images[1::4])
    assert sum("left out 3" in note for note in opened.notes) == 2
    assert open_dataset(tmp_path / "train", tmp_path / "table.csv", tmp_path).val == images[1::4]
    opened = read(tmp_path, "path,split", lambda n: "{path}," + ("train", "test")[n % 2])
    assert opened.classes == [] and len(opened.train) == len(opened.val) == 6


def test_queries_and_gallery_of_a_table_score_as_their_own_lists_do(tacit):
    rows = [(path, f"id_{n // 4}") for n, (path, _) in enumerate(put_rows(tacit.folder, rows=[*ROWS, *MORE_ROWS]))]
    splits = ["train" if n < 12 else "query" if n % 4 == 0 else "gallery" for n in range(24)]
    lines = [f"{path} {item} {split}" for (path, item), split in zip(rows, splits, strict=True)]
    (tacit.folder / "in-shop.txt").write_text("\n".join(["24", "image_name item_id evaluation_status", *lines]))
    for split in set(splits):
        own = [line.removesuffix(split) for line in lines if line.endswith(split)]
        (tacit.folder / f"{split}.txt").write_text("\n".join(own))
    tiny = ("--arch", "resnet18", "--width", 0.0625, "--batch", 12, "--epochs", 1, "--logdir", "run", *CPU)
    results = [
        tacit.json("identity", "--data", "in-shop.txt", *tiny),
        tacit.json("eval", "--load", "run", *CPU),
        tacit.json("eval", "--load", "run", "--val", "in-shop.txt", *CPU),
        tacit.json("eval", "--load", "run", "--val", "gallery.txt", "--query", "query.txt", *CPU),
    ]
    assert len({(result["rank1"], result["map"]) for result in results}) == 1
    assert tacit.json("eval", "--load", "run", "--val", "gallery.txt", *CPU)["map"] != results[0]["map"]


# ---- One-hot labels and tags ----


def one_hot(n: int, separator: str, on: str, off: str) -> str:
    return separator.join(["{path}", *(on if n // 4 == column else off for column in range(3))])


@pytest.mark.parametrize(
    ("header", "separator", "on", "off"),
    [
        ("filename, cat, dog, train", ", ", "1", "0"),
        ("filename cat dog train", " ", "1", "0"),
        ("foto cat dog train", " ", "True", "False"),
        ("image;cat;dog;train", ";", "1,0", "0,0"),
        ("image,cat,dog,train", ",", "1.0", "0.0"),
        ("image,cat,dog,train", ",", "1", ""),
        ("image,label_cat,label_dog,label_train", ",", "TRUE", "FALSE"),
        ("12\ncat dog train", " ", " 1", "-1"),  # As CelebA's attributes are.
    ],
)
def test_one_hot_labels(tmp_path, header, separator, on, off):
    images = put_rows(tmp_path)
    opened = read(tmp_path, header, lambda n: one_hot(n, separator, on, off))
    assert (opened.train, opened.val) == (images, [])
    assert len(opened.notes) == 1 and "one-hot labels from" in opened.notes[0]


def test_one_hot_labels_with_a_split_or_with_no_header(tmp_path):
    images = put_rows(tmp_path)
    opened = read(tmp_path, "path,cat,dog,train,is_valid", lambda n: one_hot(n, ",", "1", "0") + f",{n % 2}")
    assert (opened.train, opened.val) == (images[::2], images[1::2])
    opened = read(tmp_path, "", lambda n: one_hot(n, ",", "1", "0"))
    assert [label for _, label in opened.train] == [str(n // 4) for n in range(12)]
    opened = read(tmp_path, "path,cat,dog,train", lambda n: one_hot(n, ",", "1" if n else "0", "0"))
    assert opened.train == [(images[0][0], ""), *images[1:]]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("path,labels", lambda n: "{path},{label}" + " wet" * (n % 2)),
        ("path,label", lambda n: "{path},{label}" + " dog" * (n == 1)),
        ("path,tags", "{path},{label} primary"),
        ("path,Finding Labels", "{path},{label}|Edema"),
        ("path,label", lambda n: '{path},"{label}' + ", wet" * (n % 2) + '"'),
        ("path,label", "{path},\"['{label}', 'wet']\""),
        ("path,Target", "{path},16 {k}"),
        ("path,label", "{path},{label}\n{path},wet"),
        ("path,cat,dog,wet", lambda n: f"{{path}},{n // 6},{1 - n // 6},{n % 2}"),
        ("", lambda n: "{path},{label}" + ",wet" * (n % 2)),
        ("", lambda n: "{path} {label}" + " wet" * (n % 2)),
        ("", lambda n: "{path} {k}" + " 7" * (n % 3)),
    ],
)
def test_several_labels_are_refused(tmp_path, header, line):
    put_rows(tmp_path)
    with pytest.raises(Refused, match=r"an image has several labels.*--label-column none"):
        read(tmp_path, header, line)


@pytest.mark.parametrize("heading", ["label", "labels"])
@pytest.mark.parametrize(
    "names",
    [
        ["golden retriever", "labrador retriever", "pug"],
        ["bear", "brown bear", "polar bear", "dog", "hot dog", "pizza"],
        ["ace of spades", "ace of hearts", "two of spades", "two of hearts"],
        ["Apple healthy", "Apple scab", "Tomato healthy", "Tomato leaf mold"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
    ],
)
def test_names_with_spaces_stay_classes(tmp_path, heading, names):
    put_rows(tmp_path)
    assert read(tmp_path, f"path,{heading}", lambda n: f'{{path}},"{names[n % len(names)]}"').classes == sorted(names)


# ---- Flags ----


def test_flags_settle_what_is_in_doubt(tacit):
    for folder in ("small", "large"):
        put_rows(tacit.folder, folder + "/{id}.jpg")
    write(tacit.folder / "t.csv", "a,b,dx,sex,fold", lambda n: "{id},{id},{label}," + f"{'fm'[n % 2]},{n % 4}")
    assert "--path-column" in tacit.refusal("check", "t.csv")
    assert "--label-column" in tacit.refusal("check", "t.csv", "--path-column", "b")
    assert "--image-folder" in tacit.refusal("check", "t.csv", "--path-column", 2, "--label-column", "dx")
    table = ("t.csv", "--path-column", "b", "--image-folder", "large")
    assert counts(tacit, *table, "--label-column", "DX", "--split-column", "fold=0") == (9, 3, CLASSES)
    assert counts(tacit, *table, "--label-column", 4) == (12, 0, ["f", "m"])
    assert 'the columns are "a", "b", "dx"' in tacit.refusal("check", *table, "--label-column", "dz")
    assert 'no row has "7"' in tacit.refusal("check", *table, "--label-column", "dx", "--split-column", "fold=7")
    assert "no folder" in tacit.refusal("check", "t.csv", "--image-folder", "medium")

    # Beside a folder, a plain list, and a table with other headings.
    write(tacit.folder / "v.csv", "path,label", "small/{id}.jpg,{label}")
    write(tacit.folder / "v.txt", "", "small/{id}.jpg")
    for val in ("small", "v.txt"):
        assert counts(tacit, *table, "--label-column", "dx", "--val", val) == (12, 12, CLASSES)
    both = ("t.csv", "--val", "v.csv", "--image-folder", "large", "--path-column", "b,path", "--label-column")
    assert counts(tacit, *both, "dx,label") == (12, 12, CLASSES)


def test_flags_settle_tags_and_splits(tacit):
    put_rows(tacit.folder)
    write(tacit.folder / "rows.csv", "path,label", "{path},{label}\n{path},wet")
    assert counts(tacit, "rows.csv", "--label-column", "none") == (12, 0, [])
    write(tacit.folder / "tags.csv", "path,labels", lambda n: "{path},{label}" + " wet" * (n % 2))
    assert len(counts(tacit, "tags.csv", "--label-column", "labels")[2]) == 6
    write(tacit.folder / "hot.csv", "path,cat,dog,train,site,split", lambda n: one_hot(n, ",", "1", "0") + ",x,{k}")
    assert counts(tacit, "hot.csv", "--label-column", "cat..train", "--split-column", "none") == (12, 0, CLASSES)


def test_a_run_remembers_how_its_table_is_read(tacit, trunk):
    for folder in ("small", "large"):
        put_rows(tacit.folder, folder + "/{id}.jpg")
    write(tacit.folder / "t.csv", "id,dx,sex,fold", lambda n: "{id},{label}," + f"{'fm'[n % 2]},{n % 4}")
    flags = {"label-column": "dx", "split-column": "fold=0", "image-folder": "large"}
    given = [word for name, value in flags.items() for word in (f"--{name}", value)]
    train = ("finetune", "--load", trunk, "--data", "t.csv", "--epochs", 1, "--batch", 8, "--logdir", "run", *CPU)
    trained = tacit.json(*train, *given)
    config = json.loads((tacit.folder / "run/config.json").read_text())
    assert {name: config[name] for name in flags} == flags | {"image-folder": str(tacit.folder / "large")}
    assert tacit.json("eval", "--load", "run", *CPU)["top1"] == trained["top1"]
    assert "cannot" not in tacit.run("report", "run", *CPU).stderr
    probed = tacit.run("probe", "--load", "run", "--fast", "--logdir", "probe", *CPU).stderr
    assert 'labels from "dx", splits from "fold"' in probed
    assert "other --data" in tacit.run(*train, *given[2:], "--label-column", "sex", status=2).stderr


# ---- Unicode ----

ACCENTED = ["église", "fjord", "민들레"]  # Decomposed, the first comes before "fjord", and composed, after it.


def nfd(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def test_paths_and_labels_in_another_unicode_form(tmp_path):
    names = [f"{name}/é{n}.jpg" for n, name in enumerate(ACCENTED * 2)]
    put(tmp_path, *map(nfd, names[:3]), *names[3:])
    written = [*names[:3], *map(nfd, names[3:])]
    expected = list(zip([*map(nfd, names[:3]), *names[3:]], ACCENTED * 2, strict=True))
    (tmp_path / "paths.csv").write_text("".join(f"{path},{path.split('/')[0]}\n" for path in written))
    (tmp_path / "ids.csv").write_text("".join(f"{Path(path).stem},{path.split('/')[0]}\n" for path in written))
    for table in ("paths.csv", "ids.csv"):
        opened = open_dataset(tmp_path / table, root=tmp_path)
        assert opened.train == expected and sorted(opened.classes) == sorted(ACCENTED)


def test_classes_match_across_unicode_forms(tacit, stripes, trunk):
    for old, new in zip(("flat", "slanted", "upright"), ACCENTED, strict=True):
        shutil.copytree(stripes / "train" / old, tacit.folder / "mac" / nfd(new))
        shutil.copytree(stripes / "val" / old, tacit.folder / "val" / new)
    knn = ("knn", "--load", trunk, *CPU)
    control = tacit.json(*knn, "--data", stripes)["knn_top1"]
    assert tacit.json(*knn, "--data", "mac", "--val", "val")["knn_top1"] == control > 60
    table = tacit.run("predict", "--load", trunk, "--labeled", "mac", "--data", "val", *CPU).stdout
    assert {row["class"] for row in csv.DictReader(table.splitlines())} == set(ACCENTED)


def test_decomposed_names_keep_their_order(tacit):
    """The fingerprints of runs follow the classes' order, so such a run resumes on plain names that sort alike."""
    tiny = ("--arch", "resnet18", "--width", 0.0625, "--batch", 12, "--epochs", 1, "--logdir", "run", *CPU)
    prints = set()
    for name, classes in (("plain", ["e", "f", "z"]), ("accented", [nfd(name) for name in ACCENTED])):
        images = put_rows(tacit.folder / name, "{label}/{id}.jpg", [(i, classes[CLASSES.index(k)]) for i, k in ROWS])
        write(tacit.folder / name / "t.csv", "", lambda n, images=images: ",".join(images[n]))
        for data in (name, f"{name}/t.csv"):
            prints.add(open_dataset(tacit.folder / data).fingerprint)
            tacit.run("identity", "--data", data, *tiny)
    assert len(prints) == 1
