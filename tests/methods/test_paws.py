"""`tacit paws` from flags: ragged labelled sets, ranks, the fine-tunings and refusals."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

CPU = ("--device", "cpu", "--threads", 1, "--precision", "fp32")
TINY = (*CPU, "--arch", "wide_resnet10w1", "--width", 0.5, "--embedding-width", 16)


def write_class(folder, kind, count, seed=0):
    """Noisy images of 8 pixels. Each kind is a pattern that survives a mirror, a crop and a change of colour."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng([kind, seed])
    y, x = np.mgrid[:8, :8]
    for i in range(count):
        rows, columns = (np.sin(along * (1.2, 2.4, 0.5)[kind // 3] + random.uniform(0, 6)) for along in (y, x))
        wave = (rows, columns, rows * columns)[kind % 3]
        pixels = random.uniform(70, 180) + 60 * wave + random.normal(0, 10, (8, 8))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{kind}_{i}.png")


def write_set(root, labels, pool=None):
    """pool/ has no labels, and labelled/ and val/ have the classes c0, c1 and so on."""
    for kind, count in enumerate(labels):
        write_class(root / "pool", kind, pool[kind] if pool else 16, 0)
        write_class(root / f"labelled/c{kind}", kind, count, 1)
        write_class(root / f"val/c{kind}", kind, 10, 2)
    return ("paws", *TINY, "--data", root / "pool", "--labeled", root / "labelled", "--val", root / "val")


def metrics(tacit, run):
    with open(tacit.folder / run / "metrics.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def config(tacit, run):
    return json.loads((tacit.folder / run / "config.json").read_text())


@pytest.mark.parametrize(
    ("labels", "pool", "flags"),
    [
        pytest.param([2, 2], None, (), id="two classes"),
        pytest.param([3] * 7, None, ("--classes-per-batch", 3), id="seven classes at three a batch"),
        pytest.param([500, 20, 1], None, ("--support-images", 4), id="500, 20 and 1 labels"),
        pytest.param([4] * 3, [114, 3, 3], ("--prior", "c0=0.95"), id="a skewed pool with a prior"),
        pytest.param([4] * 3, [114, 3, 3], ("--me-max-weight", 0.1), id="a skewed pool with less me-max"),
    ],
)
def test_ragged_sets_train(tacit, labels, pool, flags):
    """A narrower network or a shorter run learns these sets only on some seeds, and rounding decides which."""
    epochs = 400 // (sum(pool or [16] * len(labels)) // 16)
    sizes = ("--width", 2, "--batch", 16, "--epochs", epochs)
    result = tacit.json(*write_set(tacit.folder, labels, pool), *flags, *sizes, "--logdir", "run")
    assert list(result["top1_by_class"]) == [f"c{kind}" for kind in range(len(labels))]
    assert np.mean(list(result["top1_by_class"].values())) == pytest.approx(result["top1"], abs=0.02)
    assert result["top1"] > 100 / len(labels) + 20
    logged = metrics(tacit, "run")
    assert logged["cross_entropy"][-20:].mean() < 0.8 * logged["cross_entropy"][:5].mean()
    weight = config(tacit, "run")["me-max-weight"]
    assert logged["loss"] == pytest.approx(logged["cross_entropy"] + weight * logged["me_max"], abs=1e-4)


def test_the_prior_follows_each_steps_classes(tacit):
    """At a very high temperature every prediction is even, so me-max is the divergence of that from the prior."""
    shares = {"c0": 0.7, "c1": 0.2, "c2": 0.1}
    paws = (*write_set(tacit.folder, [2, 2, 2]), "--classes-per-batch", 2, "--temperature", 1e6, "--no-score")
    tacit.run(*paws, "--prior", "c1=0.2, c0=0.7", "--max-steps", 3, "--logdir", "run")
    pairs = [np.array([shares[a], shares[b]]) for a, b in (("c0", "c1"), ("c0", "c2"), ("c1", "c2"))]
    expected = [np.sum(0.5 * np.log(0.5 * pair.sum() / pair)) for pair in pairs]
    assert sorted(metrics(tacit, "run")["me_max"]) == pytest.approx(sorted(expected), abs=1e-4)


@pytest.mark.parametrize("classes", [(), ("--disjoint-classes",)], ids=["shared", "disjoint"])
def test_two_shards_take_the_same_step_on_one_rank_and_two(tacit, classes):
    paws = (*write_set(tacit.folder, [5] * 5), *classes, "--classes-per-batch", 2, "--batch", 8, "--no-score")
    tacit.run(*paws, "--max-steps", 1, "--lr", 0, "--shards", 2, "--logdir", "start")
    tacit.run(*paws, "--max-steps", 1, "--shards", 2, "--logdir", "one")
    tacit.run(*paws, "--max-steps", 1, "--shards", 2, "--logdir", "two", ranks=2)
    start, one, two = (load_file(tacit.folder / run / "latest.safetensors") for run in ("start", "one", "two"))
    names = [name for name in start if name.startswith("encoder.")]
    ours, theirs = (np.concatenate([(run[name] - start[name]).ravel() for name in names]) for run in (one, two))
    assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(ours)

    # The first launch's shards outlast its ranks.
    assert tacit.json(*paws, "--max-steps", 2, "--logdir", "two")["step"] == 2


def test_a_run_is_fine_tuned_scored_and_used_without_a_config(tacit):
    for kind in range(3):
        write_class(tacit.folder / f"all/c{kind}", kind, 12)
    paws = ("paws", *TINY, "--data", "all", "--labels-per-class", 4, "--pred-head", "--epochs", 6)
    done = tacit.run(*paws, "--logdir", "run", "--json")
    for words in ("12 images in 3 classes", "3 classes x 8 images x 1 view", "gentle", "set aside", "trust"):
        assert words in done.stderr
    tacit.run(*paws, "--logdir", "parts", "--max-steps", 2)
    tacit.run("paws", "--config", "parts/config.json", "--logdir", "parts")
    checkpoint = (tacit.folder / "run/latest.safetensors").read_bytes()
    assert (tacit.folder / "parts/latest.safetensors").read_bytes() == checkpoint
    assert tacit.json("eval", "--load", "run", *CPU)["top1"] == json.loads(done.stdout)["top1"]

    tacit.run("paws", "--sel", "snn_fine_tune", "--load", "run", *CPU, "--epochs", 3, "--logdir", "snn")
    before, after = (load_file(tacit.folder / run / "latest.safetensors") for run in ("run", "snn"))
    for name in (
        "encoder.conv1.weight",
        "encoder.bn1.weight",
        "encoder.bn1.running_mean",
        "encoder.pred.bn1.running_var",
    ):
        assert np.array_equal(before[name], after[name]) == ("running" in name)
    assert np.array_equal(before["supports.labels"], after["supports.labels"])

    result = tacit.json("paws", "--sel", "fine_tune", "--load", "run", *CPU, "--epochs", 2, "--logdir", "classifier")
    assert list(result["top1_by_class"]) == ["c0", "c1", "c2"]
    assert config(tacit, "classifier")["hidden-layer"] and config(tacit, "classifier")["labels-per-class"] == 4


def test_suncet_learns_from_the_labels_alone(tacit):
    result = tacit.json(*write_set(tacit.folder, [6] * 3), "--sel", "suncet_train", "--epochs", 80, "--logdir", "run")
    assert result["top1"] > 80 and metrics(tacit, "run")["accuracy"][-10:].mean() > 80


def test_an_unreadable_label_is_named_once_and_other_labels_are_another_run(tacit):
    paws = (*write_set(tacit.folder, [3, 3]), "--max-steps", 4, "--logdir", "run")
    (tacit.folder / "labelled/c0/0_1.png").write_bytes(b"")
    assert tacit.run(*paws).stderr.count("0_1.png") == 1
    (tacit.folder / "labelled/c0/0_2.png").rename(tacit.folder / "labelled/c0/another.png")
    assert "other labelled images" in tacit.refusal(*paws)


def test_a_subset_file_names_images_in_any_of_three_ways(tacit):
    paws = (*write_set(tacit.folder, [4, 4]), "--subset", "few.txt", "--max-steps", 1, "--no-score", "--logdir", "run")
    for text, words in {
        "0_1.png\n1_9.png\n": 'few.txt, line 2: "1_9.png" is no training image',
        "0\n\n8\n": 'line 3: "8" is past the last training image, 7',
        "0\n1\n": 'the class "c1" is empty: few.txt',
        "": "few.txt is empty",
    }.items():
        (tacit.folder / "few.txt").write_text(text)
        assert words in tacit.refusal(*paws)
    (tacit.folder / "few.txt").write_bytes(b"\xef\xbb\xbf0\r\n0_3.png \r\n\r\nc1/1_2.png\r\n3")
    tacit.run(*paws)
    assert load_file(tacit.folder / "run/latest.safetensors")["supports.labels"].tolist() == [0, 0, 1]


def test_bad_input_is_named(tacit):
    paws = write_set(tacit.folder, [2, 2])
    for flags, words in {
        ("--labeled", "pool"): "does not have two classes",
        ("--labeled", "nowhere"): "--labeled names nowhere",
        ("--subset", "few.txt"): "few.txt is missing",
        ("--classes-per-batch", 3): "have 2 classes. Lower it to 2",
        ("--prior", "c00=0.5"): 'The nearest is "c0"',
        ("--prior", "c0=1.5"): "Keep the sum below 1",
        ("--prior", "0.5,-1"): "a number above 0",
        ("--use-pred",): "needs a prediction head",
        ("--sel", "suncet_train", "--sharpen", 1): "--sharpen has no effect",
        ("--sel", "snn_fine_tune"): "needs --load",
    }.items():
        assert words in tacit.refusal(*paws, *flags)
    (tacit.folder / "labelled/c2").mkdir()
    assert 'the class "c2" is empty' in tacit.refusal(*paws)
    for image in (tacit.folder / "labelled/c0").iterdir():
        image.unlink()
    assert 'the class "c0" is empty' in tacit.refusal(*paws)
    assert not (tacit.folder / "runs").exists()
