"""`tacit paws --fname`: the example configs, on data and networks that are shrunk."""

import csv
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

EXAMPLES = Path(__file__).parents[2] / "examples/paws"
SMALL = ("--device", "cpu", "--threads", 1, "--width", 0.25, "--image-size", 8)


def write_config(tacit, example, more="", **changes):
    text = (EXAMPLES / f"{example}.yaml").read_text()
    for key, value in ({"model_name": "wide_resnet10w1", "folder": "logs", "use_fp16": False} | changes).items():
        text, count = re.subn(rf"(?m)^  {key}:.*", f"  {key}: {value}", text)
        assert count == 1, key
    (tacit.folder / f"{example}.yaml").write_text(text.replace("\ndata:", f"\n{more}data:"))
    return ("paws", "--fname", f"{example}.yaml", *SMALL)


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def cifar(tacit):
    """96 training images in the Python layout, of which 40 keep their labels."""
    folder, random = tacit.folder / "datasets/cifar10/cifar-10-batches-py", np.random.default_rng(0)
    folder.mkdir(parents=True)
    for name, count in {"data_batch_1": 96, "test_batch": 20}.items():
        batch = {"data": random.integers(0, 256, (count, 3072), np.uint8), "labels": [i % 10 for i in range(count)]}
        (folder / name).write_bytes(pickle.dumps(batch))
    (tacit.folder / "cifar10_subsets").mkdir()
    (tacit.folder / "cifar10_subsets/spc.4000_split.152.txt").write_text("".join(f"{i}\n" for i in range(7, 47)))


@pytest.fixture
def imagenet(tacit):
    """Four classes, each with 4 labelled images, 2 that val.txt holds out, and 2 more."""
    random, names = np.random.default_rng(0), [f"n0{kind}_{i}.JPEG" for i in range(8) for kind in range(4)]
    for split, name in [*(("train", name) for name in names), *(("val", name) for name in names[:4])]:
        path = tacit.folder / "datasets/imagenet" / split / name[:3] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (12, 12, 3), np.uint8)).save(path, "JPEG")
    (tacit.folder / "imagenet_subsets").mkdir()
    (tacit.folder / "imagenet_subsets/90percent.txt").write_text("\n".join(names[:16]))
    (tacit.folder / "imagenet_subsets/val.txt").write_text("\n".join(names[16:24]))


def test_cifar_from_pretraining_to_predictions(tacit, cifar):
    logs = tacit.folder / "logs"
    paws = write_config(tacit, "cifar10_train", unsupervised_batch_size=4, supervised_imgs_per_class=2, multicrop=2)
    assert tacit.json(*paws, "--devices", "cuda:0", "cuda:1", "--max-steps", 12, "--no-score")["step"] == 12
    assert (logs / "paws-best.safetensors").read_bytes() == (logs / "paws-latest.safetensors").read_bytes()
    result = tacit.json(*paws, "--max-steps", 24)  # One rank takes over both shards.
    assert result["step"] == 24
    settings = json.loads((logs / "config.json").read_text())
    expected = {"shards": 2, "batch": 8, "weight-decay": 1e-6, "augment": "cifar10", "warmup-epochs": 10, "lr": 3.2}
    assert {name: settings[name] for name in expected} == expected

    header, *rows = rows_of(logs / "paws_r0.csv")
    assert header == ["epoch", "itr", "paws-xent-loss", "paws-me_max-reg", "time (ms)"]
    assert [row[:2] for row in rows] == [["1", "0"], ["1", "10"], ["2", "0"], ["2", "10"]]
    assert [row[:2] for row in rows_of(logs / "paws_r1.csv")[1:]] == [["1", "0"], ["1", "10"]]
    names, *steps = rows_of(logs / "metrics.csv")
    losses = [float(step[names.index("cross_entropy")]) for step in steps]
    assert float(rows[3][2]) == pytest.approx(np.mean(losses[12:23]), abs=2e-5)

    snn = write_config(tacit, "cifar10_snn", supervised_batch_size=2, epochs=2, pretrain_path="paws-latest.pth.tar")
    tuned = tacit.json(*snn, "--sel", "snn_fine_tune")
    assert tuned["step"] == 4 and tuned["top1_untrained"] == result["top1"]
    assert tacit.json(*snn, "--sel", "fine_tune")["step"] == 2
    assert tacit.json(*paws, "--max-steps", 24)["loss"] == result["loss"]

    device = SMALL[:4] + ("--precision", "fp32")
    assert tacit.json("eval", "--load", "logs/paws-fine-tune-SNN.safetensors", *device)["top1"] == tuned["top1"]
    for load in ("logs", "logs/paws-fine-tune.safetensors"):
        tacit.run("predict", "--load", load, "--data", "datasets/cifar10", *device, "--out", "classes.csv")
        assert len(rows_of(tacit.folder / "classes.csv")) == 1 + 96 + 20
        (tacit.folder / "classes.csv").unlink()


def test_another_tag_branches_from_a_named_checkpoint(tacit, cifar):
    sizes = {"unsupervised_batch_size": 96, "supervised_imgs_per_class": 1, "multicrop": 0}
    tacit.run(*write_config(tacit, "cifar10_train", **sizes), "--max-steps", 11, "--no-score")
    read = "  load_checkpoint: true\n  read_checkpoint: paws-ep10.pth.tar\n"
    branch = write_config(tacit, "cifar10_train", read, write_tag="branch", **sizes)
    assert "--lr" in tacit.refusal(*branch, "--lr", 1)
    assert "resumed at step 10" in tacit.run(*branch, "--max-steps", 11, "--no-score").stderr
    first, second = ((tacit.folder / f"logs/{tag}-latest.safetensors").read_bytes() for tag in ("paws", "branch"))
    assert first == second and (tacit.folder / "logs/branch/config.json").exists()


def test_imagenet_with_both_heads_suncet_and_the_best_fine_tuning(tacit, imagenet):
    sizes = {"output_dim": 8, "unsupervised_batch_size": 4, "classes_per_batch": 2, "supervised_imgs_per_class": 2}
    paws = write_config(tacit, "imagenet_train", **sizes)
    assert "16 images in 4 classes" in tacit.run(*paws, "--shards", 2, "--max-steps", 2, "--use-pred").stderr
    tacit.run(*paws, "--sel", "suncet_train", "--logdir", "suncet", "--supervised-epochs", 0, "--max-steps", 1)
    header, row = rows_of(tacit.folder / "suncet/paws_r0.csv")
    assert header[2:4] == ["suncet-loss", "simclr-loss"] and float(row[2]) > 0
    assert float(rows_of(tacit.folder / "suncet/metrics.csv")[1][3]) == pytest.approx(float(row[3]), abs=1e-4)

    tacit.run(*write_config(tacit, "imagenet_fine_tune", epochs=4, lr=0.5), "--sel", "fine_tune")
    run = tacit.folder / "logs/paws-fine-tune"
    scores = {int(step): float(value) for step, name, value in rows_of(run / "scores.csv")[1:] if name == "top1"}
    best = max(range(1, 5), key=scores.get)
    kept, wanted = load_file(run.with_suffix(".safetensors")), load_file(run / f"step-{best:08}.safetensors")
    assert np.array_equal(kept["encoder.classifier.weight"], wanted["encoder.classifier.weight"])
    scored = tacit.json(*write_config(tacit, "imagenet_fine_tune", training=False), "--sel", "fine_tune")
    assert (scored["step"], scored["images"]) == (best, 4)


def test_mistakes_are_named_with_their_line(tacit, cifar):
    paws = write_config(tacit, "cifar10_train", unsupervised_batch_size=4, supervised_imgs_per_class=1)
    path = tacit.folder / "cifar10_train.yaml"
    text = path.read_text()
    for right, wrong, words in [
        (
            "  temperature:",
            "  temprature:",
            'criterion.temprature is not a key. The nearest is "criterion.temperature"',
        ),
        ("  sharpen:", "  multicrop:", 'criterion.multicrop is not a key. The nearest is "data.multicrop"'),
        ("epochs: 600", "epochs: many", 'optimization.epochs is "many", and must be a whole number'),
        ("me_max: true", "me_max: 0.5", "must be true or false"),
        ("  lr: 3.2", "  lr: [1, 2]", "optimization.lr must have one value"),
        ("subset_path: cifar10_subsets", "subset_path: lost", "lost/spc.4000_split.152.txt, which is missing"),
        ("root_path: datasets", "root_path: lost", "lost/cifar10, which does not exist"),
        ("classes_per_batch: 10", "classes_per_batch: 11", "Lower it to 10"),
        ("model_name: wide_resnet10w1", "model_name: vgg", "vgg"),
    ]:
        path.write_text(text.replace(right, wrong))
        message, line = tacit.refusal(*paws), text[: text.index(right)].count("\n") + 1
        assert f"cifar10_train.yaml, line {line}: " in message and words in message
    assert not (tacit.folder / "logs").exists()

    path.write_text(text.replace("  nesterov:", "  new_opt: false\n  cluster_queue: long\n  nesterov:"))
    notes = tacit.run(*paws, "--max-steps", 1, "--no-score").stderr
    assert "optimization.cluster_queue is not a key" in notes and "new_opt is" not in notes
