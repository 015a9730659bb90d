"""`tacit report` and `tacit train`."""

import base64
import csv
import io
import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CPU = ("--device", "cpu", "--threads", 1)
CLASSES = ["<img src=x onerror=alert(1)>", "\"a\" & 'b',&lt;", "=SUM(1+1)", os.fsdecode(b"caf\xe9 caf\xc3\xa9\x01")]
COLOURS = np.array([(220, 30, 30), (30, 200, 30), (30, 30, 220), (220, 220, 220)])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.source = path.read_text(encoding="utf-8", errors="strict")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, tag, kind=""):
        return [found for name, found in self.elements if name == tag and found.get("class", "").startswith(kind)]

    def says(self, words):
        return any(words in text for text in self.texts)


def pixels_of(image):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(image["src"].removeprefix("data:image/jpeg;base64,")))))


def write_twenty(root):
    """Five images of each colour, under names that mean something to a browser or a spreadsheet."""
    random = np.random.default_rng(0)
    for name, colour in zip(CLASSES, COLOURS, strict=True):
        (root / name).mkdir(parents=True)
        for i in range(5):
            pixels = (colour + random.normal(0, 2, (16, 16, 3))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"@{i}<script>.png")


@pytest.fixture
def twenty(tacit):
    write_twenty(tacit.folder / "images")
    return "images"


@pytest.fixture
def run(tacit, twenty):
    tacit.run(*tacit.tiny(twenty, "<b>run", "--max-steps", 6))
    return tacit.folder / "<b>run"


def test_the_page_stands_alone_and_names_stay_text(tacit, run):
    assert tacit.json("report", run, *CPU) == {"report": str(run / "report.html"), "verdict": "undecided"}
    page = Page(run / "report.html")
    assert not page.all("script") and "url(" not in page.source and "@import" not in page.source
    for _, attributes in page.elements:
        assert not {"href", "onerror"} & attributes.keys()
        assert attributes.get("src", "data:image/jpeg;").startswith("data:image/jpeg;")
    assert {"<b>run", *CLASSES[:3], "caf\\xe9 café\\x01", "batch", "knn_top1", "Augmented views"} <= set(page.texts)
    assert any(image["title"].endswith(f"<script>.png ({CLASSES[1]})") for image in page.all("img"))

    # Flat colours are each other's neighbours to any network: in the rows, and on the map.
    rows = [image for image in page.all("img") if "style" not in image][:80]
    colours = [np.abs(COLOURS - pixels_of(image).mean((0, 1))).sum(1).argmin() for image in rows]
    colours = np.reshape(colours, (10, 8))
    assert (colours[:, :5] == colours[:, :1]).all() and len(set(colours[:4, 0])) == 4
    assert all(rows[i]["title"] != rows[i + 1]["title"] for i in range(0, 80, 8))
    dots = page.all("circle", "c")
    places = np.array([(float(dot["cx"]), float(dot["cy"])) for dot in dots])
    nearest = (np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(20)).argmin(1)
    assert [dots[i]["class"] for i in nearest] == [dot["class"] for dot in dots]

    tacit.run("report", run, *CPU)
    assert Page(run / "report.html").source == page.source


def test_a_report_outlives_its_data(tacit, run):
    (tacit.folder / "images").rename(tacit.folder / "moved")
    assert "--data" in tacit.run("report", run, *CPU).stderr
    page = Page(run / "report.html")
    assert not page.all("img") and page.all("polyline") and page.says("too early") and page.says("resnet18")

    # The last reading is taken again, and the rest is in the checkpoint.
    *earlier, last = (run / "health.csv").read_text().splitlines(keepends=True)
    (run / "health.csv").write_text("".join(earlier))
    for name in ("config.json", "metrics.csv"):
        (run / name).unlink()
    assert tacit.json("report", run, "--data", "moved", "--out", "a.html", *CPU)["verdict"] == "undecided"
    page = Page(tacit.folder / "a.html")
    assert page.says("Nearest neighbours") and page.says(f"effective rank of {float(last.split(',')[4]):.1f}")


def test_a_long_log_gives_short_curves_that_keep_its_extremes(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "run", "--no-score", "--stem", "large", "--batch", 4, "--steps", 650))
    rows = [f"{step},{90 if step == 77 else 2}" for step in range(1, 100_000)]
    (tacit.folder / "run/metrics.csv").write_text("\n".join(["step,loss", "5,nan", "x,1", *rows, "12"]))
    tacit.run("report", "run", *CPU)
    page = Page(tacit.folder / "run/report.html")
    heights = [
        [float(point.split(",")[1]) for point in page.all(tag)[0]["points"].split()] for tag in ("polyline", "polygon")
    ]
    assert len(heights[0]) == 300
    assert min(heights[1]) < min(heights[0]) < max(heights[0]) and "50" in page.texts


def test_bad_reports_are_refused(tacit, run):
    assert "is not one" in tacit.refusal("report", "absent")
    assert "no checkpoint" in tacit.refusal("report", "images")
    before = (run / "metrics.csv").read_bytes()
    assert "did not write it" in tacit.refusal("report", run, "--out", run / "metrics.csv")
    assert (run / "metrics.csv").read_bytes() == before
    assert "--out" in tacit.refusal("report", run, "--out", "absent/a.html")
    assert "absent" in tacit.refusal("report", run, "--data", "absent")


def check_results(tacit, result, images):
    embeddings = np.load(tacit.folder / result["embeddings"])
    assert len(embeddings) == images and np.isfinite(embeddings).all() and embeddings.std(0).max() > 0
    assert Page(tacit.folder / result["report"]).says("Nearest neighbours")
    return json.loads((tacit.folder / result["checkpoint"]).with_name("config.json").read_text())


def test_train_on_twenty_images_turns_minutes_into_steps_once(tacit, twenty):
    command = ("train", twenty, "--init", "none", "--minutes", 0.01, *CPU, "--json")
    first = tacit.run(*command, "--max-steps", 1)
    for topic in ("method: SimCLR", "model: quicknet", "image size: 16x16", "batch: 8", "length:"):
        assert topic in first.stderr
    config = check_results(tacit, json.loads(first.stdout), 20)

    second = tacit.run(*command)
    result = json.loads(second.stdout)
    assert "resumed at step 1" in second.stderr and "length:" not in second.stderr
    assert check_results(tacit, result, 20) == config and result["step"] == config["steps"]

    run = (tacit.folder / result["checkpoint"]).parent
    with open(run / "embeddings.csv", errors="surrogateescape", newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    assert {Path(path).parent.name for path in paths} == set(CLASSES) and not any(path[0] in "=+-@" for path in paths)

    # The choices are all in the config, which the method's own command takes.
    tacit.run("simclr", "--config", run / "config.json", "--logdir", "again")
    assert (tacit.folder / "again/latest.safetensors").read_bytes() == (run / "latest.safetensors").read_bytes()


def test_train_takes_moco_for_a_queue_and_resumes_any_run_of_it(tacit, twenty):
    command = ("train", twenty, "--init", "none", "--steps", 3, "--logdir", "run", *CPU, "--json")
    first = tacit.run(*command, "--queue", 8, "--max-steps", 1)
    assert "method: MoCo" in first.stderr and "queue: 8" in first.stderr
    second = tacit.run(*command)
    assert "resumed at step 1" in second.stderr and json.loads(second.stdout)["method"] == "moco"


@pytest.mark.parametrize(("minutes", "method", "arch"), [(1, "simclr", "quicknet"), (10_000, "moco", "resnet18")])
def test_train_takes_a_resnet_once_there_is_time_for_one(tacit, minutes, method, arch):
    pixels = np.random.default_rng(0).integers(0, 256, (1000, 24, 24), np.uint8)
    (tacit.folder / "noise").mkdir()
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tacit.folder / f"noise/{i}.png")
    flags = ("--init", "none", "--minutes", minutes, "--max-steps", 1, "--batch", 4, "--image-size", 8)
    result = tacit.json("train", "noise", *flags, *CPU)
    assert (result["method"], check_results(tacit, result, 1000)["arch"]) == (method, arch)


def test_train_with_labels_and_init_on_two_ranks(tacit, run):
    (tacit.folder / "few").mkdir()
    for name in CLASSES[:2]:
        shutil.copytree(tacit.folder / "images" / name, tacit.folder / "few" / name)
    flags = ("--labeled", "few", "--init", run, "--adapt", "full", "--minutes", 0.002)
    result = tacit.json("train", "images", *flags, *CPU, ranks=2)
    config = check_results(tacit, result, 20)
    assert result["method"] == "paws" and "top1" in result and config["width"] == 0.0625
    assert not Page(tacit.folder / result["report"]).all("p", "note")


@pytest.mark.skipif("TACIT_DATA" not in os.environ, reason="needs the photographs in TACIT_DATA")
def test_train_on_photos_for_less_than_an_epoch(tacit):
    photos = Path(os.environ["TACIT_DATA"]) / "photos"
    result = tacit.json("train", photos, "--init", "none", "--minutes", 0.001, "--batch", 16, "--no-score", *CPU)
    config = check_results(tacit, result, 400)
    assert (config["stem"], config["batch"], config["image-size"], config["view-sizes"]) == (
        "large",
        16,
        "64x64",
        "32,48",
    )
    assert result["step"] == config["steps"]


def test_bad_trainings_are_refused(tacit, twenty):
    assert "needs a folder" in tacit.refusal("train")
    assert "--minutes and --epochs" in tacit.refusal("train", twenty, "--minutes", 1, "--epochs", 1)
    assert "--queue" in tacit.refusal("train", twenty, "--labeled", twenty, "--queue", 8)
    assert "--batch 64" in tacit.refusal("train", twenty, "--init", "none", "--batch", 64)
    (tacit.folder / "mine").mkdir()
    (tacit.folder / "mine/embeddings.npy").write_text("kept")
    assert "embeddings.npy" in tacit.refusal("train", twenty, "--logdir", "mine", "--steps", 1, *CPU)
    assert sorted(path.name for path in tacit.folder.rglob("*") if "images" not in path.parts) == [
        "embeddings.npy",
        "mine",
    ]
