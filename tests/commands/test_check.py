"""`tacit check`, and the loader's benchmark."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD
from PIL import Image
from probe import encode, picture


def tacit(*arguments) -> subprocess.CompletedProcess:
    program = BUILD / "bin" / "tacit"
    return subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace", check=False)


@pytest.fixture
def data(tmp_path) -> Path:
    files = {
        "train/cat/a.png": encode(picture(40, 50, 1), "PNG"),
        "train/cat/a again.bmp": encode(picture(40, 50, 1), "BMP"),
        "train/dog/b.png": encode(picture(90, 70, 2), "PNG"),
        "train/dog/cut.jpg": encode(picture(), "JPEG")[:-200],
        "train/loose.png": encode(picture(20, 30, 3), "PNG"),
        "val/cat/c.png": encode(picture(40, 50, 4), "PNG"),
        "val/dog/b.tif": encode(picture(90, 70, 2), "TIFF"),
        os.fsdecode(b"val/dog/\xff.jpg"): b"",
    }
    for name, content in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(content)
    return tmp_path / "data"


def test_report(data):
    result = tacit("check", data, "--json")
    assert result.returncode == 0
    assert "cut.jpg: the file is truncated" in result.stderr
    report = json.loads(result.stdout.replace(f"{data}/", ""))
    assert (report["usable"], report["classes"]) == (6, ["cat", "dog"])
    assert report["skipped"] == [
        {"path": "train/dog/cut.jpg", "reason": "the file is truncated"},
        {"path": "val/dog/\ufffd.jpg", "reason": "the file is empty"},
    ]
    sizes = {"smallest": [20, 30], "median": [40, 50], "largest": [90, 70]}
    assert report["train"] == {"usable": 4, "class_counts": [2, 1], "unlabelled": 1} | sizes
    assert report["duplicates"] == [["train/cat/a again.bmp", "train/cat/a.png"]]
    assert report["overlap"] == [{"train": "train/dog/b.png", "val": "val/dog/b.tif"}]


def test_megapixel_limit(data):
    report = json.loads(tacit("check", data, "--json", "--max-megapixels", "0.005").stdout)
    assert sum("70 x 90 pixels, over the limit" in image["reason"] for image in report["skipped"]) == 2


def test_sheet_starts_with_the_image_itself(tmp_path):
    image = picture(40, 40)
    Image.fromarray(image).save(tmp_path / "a.png")
    assert tacit("check", tmp_path / "a.png", "--sheet", tmp_path / "sheet.png").returncode == 0
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    cells = [sheet[:, left : left + 40] for left in range(0, sheet.shape[1], 42)]
    assert np.array_equal(cells[0], image)
    assert len({cell.tobytes() for cell in cells}) == 8


def test_bad_input_is_status_2(data, tmp_path):
    for arguments, message in [
        (["check", tmp_path / "missing"], "does not exist"),
        (["check", data, "--sheet", tmp_path / "missing/sheet.png"], "cannot be written"),
        (["bench", "loader-224", "--data", data], "Lower --batch"),
    ]:
        result = tacit(*arguments)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
