"""What --data accepts: folders, tar shards, list files, CIFAR-10's batches and IDX files."""

import gzip
import io
import os
import pickle
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from probe import Refused, encode, first_batch, open_dataset, picture


def fill(root: Path, *names: str) -> Path:
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encode(picture(24, 30, seed), "JPEG"))
    return root


# ---- Folders ----


def test_order_is_by_bytes_and_content_decides(tmp_path):
    names = ["B.JPG", "a b.jpeg", "a.png", "no extension", "z.txt", "é 猫.Jpg", os.fsdecode(b"\xff.jpg")]
    fill(tmp_path, *reversed(names), ".hidden/x.jpg", "._a.jpg", "__MACOSX/x.jpg", "Thumbs.db", ".DS_Store")
    (tmp_path / "README.md").write_text("Pictures")
    os.mkfifo(tmp_path / "pipe")
    opened = open_dataset(tmp_path)
    assert opened.train == [(name, "") for name in names]
    assert opened.classes == opened.val == []
    assert len(opened.notes) == 2
    assert first_batch(tmp_path, len(names), (8, 8), 1).any(axis=(1, 2, 3)).all()


def test_loose_files_are_not_classes(tmp_path):
    opened = open_dataset(fill(tmp_path, "cat/deep/1.jpg", "dog/1.jpg", "loose.jpg"))
    assert opened.train == [("cat/deep/1.jpg", "cat"), ("dog/1.jpg", "dog"), ("loose.jpg", "")]
    assert opened.classes == ["cat", "dog"]


@pytest.mark.parametrize("names", [["images/1.jpg", "images/2.jpg"], ["1.jpg", "extra/2.jpg"]])
def test_one_folder_is_no_class(tmp_path, names):
    assert open_dataset(fill(tmp_path, *names)).classes == []


@pytest.mark.parametrize(("train", "val"), [("train", "val"), ("set/Train", "set/TEST"), ("training", "validation")])
def test_splits_share_their_classes(tmp_path, train, val):
    opened = open_dataset(fill(tmp_path, f"{train}/10/a.jpg", f"{train}/9/a.jpg", f"{val}/10/b.jpg", f"{val}/2/b.jpg"))
    assert opened.classes == ["2", "9", "10"]
    assert opened.train == [(f"{train}/10/a.jpg", "10"), (f"{train}/9/a.jpg", "9")]
    assert opened.val == [(f"{val}/10/b.jpg", "10"), (f"{val}/2/b.jpg", "2")]


def test_train_can_be_a_class(tmp_path):
    assert open_dataset(fill(tmp_path / "a", "boat/1.jpg", "train/1.jpg")).classes == ["boat", "train"]
    assert open_dataset(fill(tmp_path / "b", "extra/1.jpg", "train/x/1.jpg", "train/y/1.jpg")).classes == ["x", "y"]


def test_val_replaces_the_split_inside(tmp_path):
    fill(tmp_path, "a/train/cat/1.jpg", "a/train/dog/1.jpg", "a/val/cat/1.jpg", "a/test/1.jpg", "b/dog/1.jpg")
    assert "a/test/1.jpg" in open_dataset(tmp_path / "a").notes[0]
    assert open_dataset(tmp_path / "a", tmp_path / "b", tmp_path).val == [("b/dog/1.jpg", "dog")]
    assert open_dataset(tmp_path / "b", tmp_path / "a", tmp_path).val == [("a/val/cat/1.jpg", "")]


def test_links_are_followed_and_loops_are_not(tmp_path):
    data = fill(tmp_path, "data/cat/1.jpg", "outside/1.jpg", "neighbour/1.jpg") / "data"
    links = {"dog": "../outside", "a": "cat", "cat/2.jpg": "1.jpg", "cat/up": "..", "top": "..", "self": "self"}
    for link, target in links.items():
        (data / link).symlink_to(target)
    assert open_dataset(data).train == [("cat/1.jpg", "cat"), ("cat/2.jpg", "cat"), ("dog/1.jpg", "dog")]


def test_fingerprint_is_the_one_that_checkpoints_hold(tmp_path):
    """It never changes, and covers a file that does not decode too."""
    for name, contents in (("a/1.ppm", b"P6 1 1 255 abc"), ("b/2.ppm", b"P6 1 1 255 xyz"), ("b/3.jpg", b"none")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(contents)
    assert open_dataset(tmp_path).fingerprint == "4443002597586101504"
    (tmp_path / "b/3.jpg").write_bytes(b"nine")
    assert open_dataset(tmp_path).fingerprint != "4443002597586101504"


def test_fingerprint_follows_the_contents_and_not_the_place(tmp_path):
    first = open_dataset(fill(tmp_path / "a", "x/1.jpg", "y/2.jpg")).fingerprint
    assert open_dataset(shutil.copytree(tmp_path / "a", tmp_path / "b")).fingerprint == first
    assert open_dataset(fill(tmp_path / "c", "y/2.jpg", "x/1.jpg")).fingerprint != first
    assert open_dataset(fill(tmp_path / "d", "x/1.jpg", "y/3.jpg")).fingerprint != first


def test_nothing_to_read_is_one_message(tmp_path):
    with pytest.raises(Refused, match="missing: it does not exist"):
        open_dataset(tmp_path / "missing")
    with pytest.raises(Refused, match="there are no images in"):
        open_dataset(tmp_path)
    for i in range(100):
        (tmp_path / f"{i:02}.jpg").write_bytes(encode(picture(), "JPEG")[:-99])
    with pytest.raises(Refused, match=r"none of the 100 image.*00.jpg: the file is truncated"):
        open_dataset(tmp_path)
    assert len(open_dataset(fill(tmp_path, "98.jpg")).train) == 100


# ---- Tar shards ----


def write_tar(path: Path, members: dict[str, bytes]) -> Path:
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_shards_give_the_batches_of_their_folder(tmp_path, format):
    names = [f"train/{label}/{'é' * 30}{i}.jpg" for label in ("cat", "d" * 90) for i in range(6)] + ["val/cat/x"]
    folder = fill(tmp_path / "folder", *names, "train/cat/._x.jpg")
    os.link(folder / names[0], folder / "train/cat/link.jpg")
    (tmp_path / "shards").mkdir()
    for shard, members in enumerate([["train/cat/link.jpg", *names[::2]], [*names[1::2], "train/cat/._x.jpg"]]):
        with tarfile.open(tmp_path / f"shards/{shard}.tar", "w", format=format) as archive:
            for name in members:
                archive.add(folder / name, f"./photos/{name}")
    plain, packed = open_dataset(folder), open_dataset(tmp_path / "shards")
    assert packed.val == [("0.tar:photos/val/cat/x", "cat")]
    assert (packed.classes, packed.fingerprint) == (plain.classes, plain.fingerprint)
    assert np.array_equal(first_batch(tmp_path / "shards", 13, (16, 16)), first_batch(folder, 13, (16, 16)))


def test_webdataset_labels_and_split_names(tmp_path):
    image = encode(picture(), "JPEG")
    write_tar(tmp_path / "set-train-000.tar", {"a.cls": b"7\n", "a.jpg": image, "b.0.jpg": image, "b.cls": b"10"})
    write_tar(tmp_path / "set-val-000.tar", {"a.jpg": image, "a.json": b"{}", "a.cls": b"10"})
    opened = open_dataset(tmp_path)
    assert opened.train == [("set-train-000.tar:a.jpg", "7"), ("set-train-000.tar:b.0.jpg", "10")]
    assert opened.val == [("set-val-000.tar:a.jpg", "10")]
    assert open_dataset(tmp_path / "set-train-000.tar", root=tmp_path).train == opened.train


def test_a_cut_or_compressed_shard_is_refused(tmp_path):
    whole = write_tar(tmp_path / "a.tar", {"a.jpg": encode(picture(), "JPEG")}).read_bytes()
    for content, cause in [(whole[:2000], "truncated"), (gzip.compress(whole), "compressed")]:
        (tmp_path / "a.tar").write_bytes(content)
        with pytest.raises(Refused, match=f"a.tar is {cause}"):
            open_dataset(tmp_path / "a.tar")


# ---- List files ----

LISTED = [("z/my cat.jpg", "1"), ("é, b.jpg", "0"), ("a.jpg", "1")]
CLEAN = 'z/my cat.jpg,1\n"é, b.jpg",0\na.jpg,1\n'
SPELLINGS = {
    "clean": CLEAN,
    "CRLF, byte-order mark, blank lines": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
    "CR, no final break": CLEAN.replace("\n", "\r")[:-1],
    "header, title, empty rows": "My images,\n,\nPath,Label\n" + CLEAN + ",\n",
    "repeated header, comments": "# from x.jpg\npath,label\n" + CLEAN + "path,label\n# end\n",
    "semicolons": "sep=;\nfile;class\nz/my cat.jpg;1\né, b.jpg;0\na.jpg;1\n",
    "tabs": "z/my cat.jpg\t1\né, b.jpg\t0\na.jpg\t1\n",
    "spaces": "z/my cat.jpg 1\né, b.jpg   0 \n a.jpg 1\n",
    "spaces, camera ids": "z/my cat.jpg 1 5\né, b.jpg 0 5\na.jpg 1 6\n",
    "all quoted, padded": '"z/my cat.jpg" , "1"\n"é, b.jpg", "0"\n\'a.jpg\',\'1\'\n',
    "label first": '1,z/my cat.jpg\n0,"é, b.jpg"\n1,a.jpg\n',
    "pandas": ',path,size,label\n0,z/my cat.jpg,5,1.0\n1,"é, b.jpg",5,0.0\n2,a.jpg,5,1.0\n',
    "units under the header": "path,label\n(file),(id)\n" + CLEAN,
    "NumPy's numbers": CLEAN.replace(",1", ",1.000000e+00"),
    "backslashes": CLEAN.replace("/", "\\"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
}


def open_list(folder: Path, text: str | bytes):
    fill(folder, *(name for name, _ in LISTED))
    (folder / "list").write_bytes(text.encode() if isinstance(text, str) else text)
    return open_dataset(folder / "list", root=folder)


@pytest.mark.parametrize("name", SPELLINGS)
def test_list_spellings(tmp_path, name):
    opened = open_list(tmp_path, SPELLINGS[name])
    assert opened.train == LISTED
    assert any("read as Windows-1252" in note for note in opened.notes) == (name == "Windows-1252")


@pytest.mark.parametrize(
    "text",
    [
        "z/my cat.jpg\né, b.jpg\na.jpg",
        'row,path\n0,z/my cat.jpg\n1,"é, b.jpg"\n2,a.jpg',
        "path\n{0}/z/my cat.jpg\n{0}/é, b.jpg\na.jpg",
    ],
)
def test_list_without_labels(tmp_path, text):
    assert open_list(tmp_path, text.format(tmp_path)).train == [(name, "") for name, _ in LISTED]


def test_list_keeps_missing_files_and_missing_labels_in_their_rows(tmp_path):
    opened = open_list(tmp_path, "gone.jpg,big cat\na.jpg\nz/my cat.jpg,-1\na.jpg,dog")
    assert opened.train == [("gone.jpg", "big cat"), ("a.jpg", ""), ("z/my cat.jpg", ""), ("a.jpg", "dog")]


def test_list_says_which_lines_it_passed_over(tmp_path):
    assert not any("left out" in note for note in open_list(tmp_path, "path,label\n" + CLEAN).notes)
    assert "list, line 1" in open_list(tmp_path, "gone,1\n" + CLEAN).notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,1\né, b.jpg,0\n", 'line 2: "é" is not an image file'),
        ("a.jpg,1\n\na.jpg;0\n", 'line 3: "a.jpg;0" is not an image file'),
        ("a.jpg,1\n,0\n", "line 2: it has no path"),
        ("path,label\na.jpg,1\na.jpg,big,cat\n", "line 3: it has 3 fields"),
        ("a.jpg,a.jpg\n", "line 1: it names two images"),
        ("path,colour,breed\na.jpg,red,pug\n", 'either "colour" or "breed"'),
        ("path\nx.jpg\n", "line 2: cannot find x.jpg"),
        ("", "lists no images"),
        (b"\1\2\0\3", "is not an image, a tar file or a text file"),
    ],
)
def test_list_that_is_ambiguous_or_wrong(tmp_path, text, message):
    with pytest.raises(Refused, match=message):
        open_list(tmp_path, text)


# ---- Arrays ----


def test_cifar_batches(tmp_path):
    images = np.stack([picture(32, 32, seed) for seed in range(5)])
    records = [bytes([i + 2]) + image.transpose(2, 0, 1).tobytes() for i, image in enumerate(images)]
    for name, part in {"data_batch_1": records[:2], "data_batch_2": records[2:4], "test_batch": records[4:]}.items():
        (tmp_path / f"{name}.bin").write_bytes(b"".join(part))
    opened = open_dataset(tmp_path)
    assert (opened.train[2], opened.val) == (("data_batch_2.bin:0", "deer"), [("test_batch.bin:0", "frog")])
    assert np.array_equal(first_batch(tmp_path, 4, (32, 32), 1), images[:4])
    (tmp_path / "test_batch.bin").write_bytes(records[4][:-1])
    with pytest.raises(Refused, match=r"test_batch\.bin is not a whole CIFAR-10 batch"):
        open_dataset(tmp_path)


def test_cifar_batches_in_the_python_layout(tmp_path):
    images = np.stack([picture(32, 32, seed) for seed in range(5)])
    rows, labels = images.transpose(0, 3, 1, 2).reshape(5, -1), [2, 3, 4, 5, 6]
    pickled, binary = tmp_path / "python/cifar-10-batches-py", tmp_path / "binary"
    pickled.mkdir(parents=True)
    binary.mkdir()
    for name, part in {"data_batch_1": slice(2), "data_batch_2": slice(2, 4), "test_batch": slice(4, 5)}.items():
        (pickled / name).write_bytes(pickle.dumps({b"data": rows[part], b"labels": labels[part]}, 2))
        (binary / f"{name}.bin").write_bytes(np.c_[labels[part], rows[part]].astype(np.uint8).tobytes())
    opened = open_dataset(pickled.parent, root=pickled)
    assert (opened.train[2], opened.val) == (("data_batch_2:0", "deer"), [("test_batch:0", "frog")])
    assert opened.fingerprint == open_dataset(binary).fingerprint
    assert np.array_equal(first_batch(pickled, 4, (32, 32), 1), images[:4])

    (pickled / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}, 2))
    assert open_dataset(pickled).val == [("test_batch:0", "g")]
    for batch in ({"data": rows[:2], "labels": [1]}, {"data": rows[:1], "labels": [10]}, {"labels": [1]}, []):
        (pickled / "test_batch").write_bytes(pickle.dumps(batch))
        with pytest.raises(Refused, match="test_batch is not a whole CIFAR-10 batch"):
            open_dataset(pickled)


@pytest.mark.parametrize("zipped", [False, True])
def test_idx_files(tmp_path, zipped):
    def write(name, array, cut=0):
        content = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
        content = gzip.compress(content) if zipped else content
        (tmp_path / (name + ".gz" * zipped)).write_bytes(content[: len(content) - cut])

    images = picture(6, 9).transpose(2, 0, 1)
    for split, labels in {"train": [1, 0, 1], "t10k": [2, 2, 0]}.items():
        write(f"{split}-images-idx3-ubyte", images)
        write(f"{split}-labels-idx1-ubyte", np.uint8(labels))
    opened = open_dataset(tmp_path)
    assert [label for _, label in opened.train + opened.val] == list("101220")
    assert np.array_equal(first_batch(tmp_path, 3, (6, 9), 1), images[..., None].repeat(3, -1))
    write("train-labels-idx1-ubyte", np.uint8([1]))
    with pytest.raises(Refused, match="has 1 labels, but"):
        open_dataset(tmp_path)
    write("train-images-idx3-ubyte", images, cut=20)
    with pytest.raises(Refused, match="download it again"):
        open_dataset(tmp_path)
