"""The parts of `tacit report` that only a classifier or a ladder has. `tacit predict` says what they should show."""

import json
import re
import shutil
from collections import Counter
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CPU = ("--device", "cpu", "--precision", "fp32", "--threads", 1)
MODEL = ("--arch", "resnet18", "--width", 0.0625, "--image-size", 16)
HOSTILE = ["<img src=x onerror=alert(1)>", "\"a\" & 'b',&lt;"]


def text_of(markup):
    return unescape(re.sub(r"<[^>]*>", "", markup)).strip()


def report(tacit, run, *flags):
    """The page's sections by their titles, and under "" what comes before them."""
    top, *sections = (
        Path(tacit.folder, tacit.json("report", run, *flags, *CPU)["report"]).read_text().split("<section>")
    )
    return {"": top.partition("</style>")[2]} | {text_of(part.partition("</h2>")[0]): part for part in sections}


def table(section, kind):
    rows = re.search(rf"<table class={kind}>(.*?)</table>", section, re.DOTALL)[1].split("<tr")[1:]
    return [[text_of(cell) for cell in re.split(r"<t[hd][^>]*>", row)[1:]] for row in rows]


def matrix_of(page):
    (_, *guesses), *rows = table(page["Confusion matrix"], "matrix")
    return {(row[0], guess): int(n) for row in rows for guess, n in zip(guesses, row[1:], strict=True) if n}


def bars_of(page):
    bars = re.findall(r"<li>(.*?)<i .*?<small>(\d+) of (\d+)", page["Accuracy by class"])
    return [(text_of(name), int(right), int(images)) for name, right, images in bars]


def doubts_of(page):
    figures = re.findall(r'<figure><img alt="" title="([^"]*)"(.*?)</figure>', page["Least certain images"])
    return [
        (unescape(path), [(text_of(name), int(chance)) for name, chance in re.findall(r"<div>(.*?)<b>(\d+)%", rest)])
        for path, rest in figures
    ]


def predictions(tacit, run, folder):
    return tacit.json("predict", "--load", run, "--data", folder, *CPU)["predictions"]


def confusions(rows):
    return Counter((Path(row["path"]).parent.name, row["class"]) for row in rows)


def write_classes(root, names, count):
    random = np.random.default_rng(len(names) + count)
    for name in names:
        (root / name).mkdir(parents=True)
        for i in range(count):
            Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(root / name / f"{i}<b>.png")


@pytest.fixture
def few(tacit, stripes):
    """Lists three images of each class."""
    names = [f"{name}/{i}.{'jpg' if i % 2 else 'png'}" for name in ("flat", "slanted", "upright") for i in range(3)]
    (tacit.folder / "few.txt").write_text("\n".join(names))
    return {str(stripes / "train" / name) for name in names}


@pytest.mark.parametrize(
    "command",
    [
        ("finetune", "--epochs", 8, "--batch", 8),
        ("paws", "--steps", 4, "--batch", 8),
        ("paws", "--steps", 4, "--batch", 8, "--pred-head", "--use-pred"),  # Its voters are embedded again.
    ],
    ids=["finetune", "paws", "use-pred"],
)
def test_the_page_agrees_with_predict(tacit, stripes, few, command):
    tacit.run(*command, "--data", stripes, "--subset", "few.txt", *MODEL, "--no-score", "--logdir", "run", *CPU)
    page = report(tacit, "run")
    assert "class=note" not in page[""]

    expected = confusions(predictions(tacit, "run", stripes / "val"))
    assert matrix_of(page) == expected
    right = {name: expected[name, name] for name in ("flat", "slanted", "upright")}
    assert bars_of(page) == [(name, right[name], 7) for name in sorted(right, key=right.get)]
    sentence = f"right on {100 * sum(right.values()) / 21:.1f}% of 21 labelled images in {stripes}/val/. It did not"
    assert sentence in page["Accuracy by class"]

    pool = {row["path"]: row for row in predictions(tacit, "run", stripes / "train")}
    legend = dict(re.findall(r"<i class=(c\d+)></i><span>(\w+)", page["Map of the features"]))
    dots = re.findall(r'<circle class="(c\d+)".*?<title>(\S+)', page["Map of the features"])
    assert {path: legend[colour] for colour, path in dots} == {path: row["class"] for path, row in pool.items()}

    doubts = doubts_of(page)
    lowest = sorted(row["confidence"] for path, row in pool.items() if path not in few)[:24]
    assert [pool[path]["confidence"] for path, _ in doubts] == pytest.approx(lowest, abs=1e-5)
    assert not few & {path for path, _ in doubts} and "label next" in page["Least certain images"]
    for path, (first, second) in doubts:
        assert first == (pool[path]["class"], pytest.approx(100 * pool[path]["confidence"], abs=0.501))
        assert second[0] != first[0] and second[1] <= first[1]
        assert f"<code>{Path(path).relative_to(stripes / 'train')}</code>" in page["Least certain images"]


def test_hostile_and_unknown_classes_and_which_images_are_scored(tacit, trunk):
    write_classes(tacit.folder / "images", HOSTILE, 6)
    write_classes(tacit.folder / "held", [*HOSTILE, "<i>new"], 4)
    probe = ("probe", "--fast", "--load", trunk, "--data", "images", *CPU)
    tacit.run(*probe, "--labeled", "images", "--val", "held", "--logdir", "run")
    page = report(tacit, "run")
    assert not re.search(r"<img src=x|<i>new|<b>\.png", "".join(page.values()))
    expected = confusions(predictions(tacit, "run", "held"))
    assert matrix_of(page) == {(a if a in HOSTILE else "(not taught)", b): n for (a, b), n in expected.items()}
    assert {name for name, _, _ in bars_of(page)} == set(HOSTILE)
    assert '4 images of 1 class that the run was not taught, such as "<i>new"' in text_of(page["Accuracy by class"])
    assert all("/held/" in path for path, _ in doubts_of(page)) and "label next" not in page["Least certain images"]

    shutil.rmtree(tacit.folder / "held")
    page = report(tacit, "run")
    assert "--val" in page[""] and "These are training images" in page["Accuracy by class"]
    assert matrix_of(page) == confusions(predictions(tacit, "run", "images"))

    tacit.run(*probe, "--labels-per-class", 2, "--logdir", "some")
    assert re.search("of 8 labelled images .* did not learn", report(tacit, "some")["Accuracy by class"])

    # Nothing says whether these are copies of the run's own.
    write_classes(tacit.folder / "other", HOSTILE, 3)
    assert "may have learnt" in report(tacit, "some", "--data", "other")["Accuracy by class"]
    page = report(tacit, "some", "--data", Path("other", HOSTILE[0]))
    assert "Accuracy by class" not in page and len(doubts_of(page)) == 3


def test_copies_of_the_examples_are_not_held_out(tacit, stripes):
    for name in ("flat", "upright"):
        shutil.copytree(stripes / "val" / name, tacit.folder / "pool" / name)
        shutil.copytree(stripes / "val" / name, tacit.folder / "few" / name, ignore=shutil.ignore_patterns("*.jpg"))
    shutil.copy(stripes / "train/flat/0.png", tacit.folder / "pool/flat/0.png")  # The same name, and no copy.
    paws = ("--labeled", "few", *MODEL, "--batch", 8, "--steps", 2, "--no-score", "--logdir", "run", *CPU)
    tacit.run("paws", "--data", "pool", *paws)
    page = report(tacit, "run")
    assert sorted((name, images) for name, _, images in bars_of(page)) == [("flat", 4), ("upright", 3)]
    assert len(doubts_of(page)) == 7

    for name in ("flat", "upright"):
        (tacit.folder / "pool" / name).rename(tacit.folder / "pool" / f"camera {name}")
    assert re.search("of 8 labelled images in .*few/. These are training", report(tacit, "run")["Accuracy by class"])


def test_many_classes_show_the_worst_and_the_commonest_mistakes(tacit, trunk):
    names = [f"class {i}" for i in range(70)]
    write_classes(tacit.folder / "images/train", names, 1)
    # Each class has three copies of a training image: its own, or for every tenth class its neighbour's.
    for i, name in enumerate(names):
        (tacit.folder / "images/val" / name).mkdir(parents=True)
        for copy in range(3):
            source = tacit.folder / "images/train" / names[i + (i % 10 == 5)] / "0<b>.png"
            shutil.copy(source, tacit.folder / "images/val" / name / f"{copy}.png")
    tacit.run("probe", "--fast", "--load", trunk, "--data", "images", "--lr", 1, "--logdir", "run", *CPU)
    page = report(tacit, "run")
    expected = confusions(predictions(tacit, "run", "images/val"))

    assert [right for _, right, _ in bars_of(page)] == sorted(expected[name, name] for name in names)[:60]
    assert "worst 60 of 70" in page["Accuracy by class"] and "20 of the 70" in page["Confusion matrix"]
    shown = table(page["Confusion matrix"], "matrix")[0][1:-1]
    part = Counter()
    for (truth, guess), count in expected.items():
        if truth in shown:
            part[truth, guess if guess in shown else "any other"] += count
    assert len(shown) == 20 and matrix_of(page) == part
    mistakes = {pair for pair in expected if pair[0] != pair[1]}
    listed = {(truth, guess) for truth, guess, _ in table(page["Confusion matrix"], "mistakes")[1:]}
    assert listed <= mistakes and len(listed) == min(12, len(mistakes)) >= 7 and len(listed & part.keys()) >= 7


def rung(name, top1, taken):
    facts = {"labels": 25, "agreement": None, "seconds": 3, "reason": f"<u>why {name}"}
    return {"name": name, "what": f"<u>a {name}", "top1": top1, "taken": taken, **facts}


def test_a_ladder_leads_with_the_rung_that_was_kept(tacit, stripes, trunk):
    tacit.run("probe", "--fast", "--load", trunk, "--data", stripes, "--logdir", "run", *CPU)
    run = tacit.folder / "run"
    rungs = [rung("linear", 80, True), rung("paws", 92, True), rung("blocks", None, False)]
    (run / "ladder.json").write_text(json.dumps({"start": "<u>dino", "rungs": rungs, "ending": "<u>no time"}))
    for name, steps in (("paws", 40), ("blocks", 7)):
        (run / "rungs" / name).mkdir(parents=True)
        (run / "rungs" / name / "metrics.csv").write_text(
            "step,loss\n" + "".join(f"{i + 1},{i}\n" for i in range(steps))
        )
    page = report(tacit, "run")
    assert "<u>" not in "".join(page.values()) and "class=note" not in page[""] and page[""].count("card verdict") == 1
    assert "Kept: <u>a paws.It was right on 92.0% of 25 labels" in text_of(page[""])
    assert [(row[1], row[-1]) for row in table(page["The ladder"], "rungs")[1:]] == [
        ("80.0%", "replaced later<u>why linear"),
        ("92.0%", "kept<u>why paws"),
        ("\N{EN DASH}", "not taken<u>why blocks"),
    ]
    assert "from <u>dino" in text_of(page["The ladder"]) and "ended: <u>no time" in text_of(page["The ladder"])
    assert len(re.search(r'class="line" points="([^"]*)', page["Curves of the rung paws"])[1].split()) == 40

    (run / "ladder.json").write_text("{}")
    page = report(tacit, "run")
    assert "ladder.json" in page[""] and "The ladder" not in page and "Confusion matrix" in page


def test_the_metric_of_the_verdict_is_named_without_the_images(tacit, stripes):
    shutil.copytree(stripes, tacit.folder / "images")
    tacit.run("paws", "--data", "images", *MODEL, "--batch", 8, "--steps", 22, "--no-score", "--logdir", "run", *CPU)
    shutil.rmtree(tacit.folder / "images")
    assert "<div class=card>cross-entropy<b>" in report(tacit, "run")[""]
