"""`tacit train` from pretrained weights. A tiny ResNet stands in for DINOv2, on a hub on loopback."""

import contextlib
import csv
import json
import os
import shutil
import signal
import struct
import subprocess

import numpy as np
import pytest
import tiny_vits
from conftest import CPU
from feature_checks import onnx_session, standardised
from mock_hub import MockHub
from PIL import Image
from runs import wait_until
from safetensors.numpy import load_file
from sklearn.neighbors import KNeighborsClassifier

SIZE = ("--image-size", 16)


@pytest.fixture
def hub(tacit, trunk, monkeypatch):
    for name in list(os.environ):
        if name.startswith("HF_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with contextlib.closing(MockHub()) as hub:
        tacit.env = {"HF_HOME": str(tacit.folder / "hf"), "HF_ENDPOINT": hub.url}
        files = {"config.json": b'{"model_type": "resnet"}', "model.safetensors": trunk.read_bytes()}
        hub.publish("facebook/dinov2-small", files)
        yield hub


def write_idx(folder, split, images, labels):
    folder.mkdir(exist_ok=True)
    (folder / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, *images.shape) + images.tobytes())
    (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, len(labels)) + bytes(labels.tolist()))


@pytest.fixture(scope="module")
def blots(tmp_path_factory):
    """2,400 and 300 noisy thumbnails in four classes, of which the trunk knows little."""
    folder, random = tmp_path_factory.mktemp("blots"), np.random.default_rng(0)
    patterns = np.kron(random.uniform(60, 200, (4, 4, 4)), np.ones((4, 4)))
    for split, count in (("train", 2400), ("t10k", 300)):
        labels = np.arange(count) % 4
        write_idx(folder, split, random.normal(patterns[labels], 50).clip(0, 255).astype(np.uint8), labels)
    return folder


def train(data, trunk, *more):
    return ("train", data, "--init", trunk, *SIZE, *CPU, *more)


def ladder_of(tacit, run="run"):
    record = json.loads((tacit.folder / run / "ladder.json").read_text())
    return {rung["name"]: rung for rung in record["rungs"]}


def head_of(tacit, run):
    return load_file(tacit.folder / run / "latest.safetensors")["encoder.classifier.weight"]


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_default_downloads_dinov2_and_delivers_what_it_scored(tacit, hub, stripes):
    for name in ("flat", "slanted", "upright"):
        (tacit.folder / "few" / name).mkdir(parents=True)
        for file in ("0.png", "1.jpg", "2.png"):
            shutil.copy(stripes / "train" / name / file, tacit.folder / "few" / name)
    command = ("train", stripes, "--labeled", "few", *SIZE, *CPU, "--json")
    done = tacit.run(*command)
    result = json.loads(done.stdout)
    run = (tacit.folder / result["checkpoint"]).parent
    assert "downloading" in done.stderr and "dinov2-small" in result["start"] and result["top1"] > 80
    assert list(ladder_of(tacit, run)) == ["linear", "propagation", "paws"] and f"kept {result['kept']}" in done.stderr
    assert "propagation" in (run / "report.html").read_text()

    assert tacit.json("eval", "--load", run, *CPU)["top1"] == result["top1"]
    tacit.run("embed", "--load", run, "--data", stripes, "--out", "again.npy", *CPU)
    np.testing.assert_allclose(np.load(run / "embeddings.npy"), np.load(tacit.folder / "again.npy"), atol=1e-5)
    assert table(run / "embeddings.csv") == table(tacit.folder / "again.csv")

    # The same command finds its run, with neither the hub nor the cache, and changes nothing.
    before = (run / "latest.safetensors").read_bytes()
    shutil.rmtree(tacit.folder / "hf")
    tacit.env["HF_HUB_OFFLINE"] = "1"
    assert json.loads(tacit.run(*command).stdout) == result and (run / "latest.safetensors").read_bytes() == before
    assert tacit.json("finetune", "--load", run, "--epochs", 1, *CPU)["step"] > 0  # On the run's own labelled images.


def test_onnx_runtime_gives_the_classes_of_predict(tacit, trunk, stripes):
    tacit.run(*train(stripes, trunk, "--labels-per-class", 2, "--logdir", "run"))
    (tacit.folder / "new").mkdir()
    files = sorted((stripes / "val").glob("*/*"))
    pixels = np.stack([np.array(Image.open(file).resize((16, 16))) for file in files])
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tacit.folder / f"new/{i:02}.png")
    tacit.run("predict", "--load", "run", "--data", "new", "--probabilities", "--out", "p.csv", *CPU)
    tacit.run("export", "--load", "run", "--format", "onnx", "--out", "t.onnx")
    session = onnx_session(tacit)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    chances = session.run(["probabilities"], {session.get_inputs()[0].name: standardised(pixels).numpy()})[0]
    rows = table(tacit.folder / "p.csv")
    assert [classes[i] for i in chances.argmax(1)] == [row["class"] for row in rows]
    np.testing.assert_allclose(chances, [[float(row[f"p_{name}"]) for name in classes] for row in rows], atol=1e-4)


def test_without_the_weights_it_says_how_to_bring_them_and_trains_from_scratch(tacit, stripes):
    tacit.env = {"HF_HOME": str(tacit.folder / "hf"), "HF_HUB_OFFLINE": "1"}
    done = tacit.run("train", stripes, "--minutes", 0.005, *SIZE, *CPU, "--json")
    result = json.loads(done.stdout)
    assert (result["start"], result["kept"]) == ("none", "simclr")
    assert "huggingface.co/facebook/dinov2-small" in done.stderr and "--init FOLDER" in done.stderr
    # Weights that were asked for have no stand-in.
    assert "HF_HUB_OFFLINE" in tacit.refusal("train", stripes, "--init", "dinov2-small", *CPU)


@pytest.mark.parametrize(
    "flags", [("--init", "none"), ("--arch", "resnet18", "--width", 0.0625), ("--arch-options", "stem-stride=2")]
)
def test_training_from_scratch_never_asks_the_hub(tacit, hub, stripes, flags):
    assert tacit.json("train", stripes, *flags, "--steps", 1, *SIZE, *CPU)["start"] == "none"
    assert hub.requests() == []


def test_neither_the_validation_labels_nor_the_pools_own_shape_the_model(tacit, trunk, blots):
    shutil.copytree(blots, tacit.folder / "shuffled")
    random = np.random.default_rng(0)
    for split, kept in (("train", 20), ("t10k", 0)):
        file = tacit.folder / f"shuffled/{split}-labels-idx1-ubyte"
        data = file.read_bytes()
        file.write_bytes(data[: 8 + kept] + bytes(random.permutation(list(data[8 + kept :])).tolist()))
    (tacit.folder / "first.txt").write_text("\n".join(map(str, range(20))))
    scores = []
    for data, run in ((blots, "run"), ("shuffled", "other")):
        # Stopped before the small network, whose length hangs on the clock.
        with started(tacit, train(data, trunk, "--subset", "first.txt", "--logdir", run)) as process:
            wait_until(lambda run=run: (tacit.folder / run / "rungs/small-lessons.safetensors").exists(), process)
            process.kill()
        scores.append([rung["top1"] for rung in ladder_of(tacit, run).values()])
    assert scores[0] == scores[1] and np.array_equal(head_of(tacit, "run"), head_of(tacit, "other"))


def started(tacit, command):
    return subprocess.Popen(tacit.command(*command), cwd=tacit.folder, stderr=subprocess.DEVNULL)


def test_a_small_network_is_a_rung_and_a_stopped_one_resumes(tacit, trunk, blots):
    command = train(blots, trunk, "--labels-per-class", 3, "--minutes", 0.2, "--batch", 32, "--logdir", "run")
    metrics = tacit.folder / "run/rungs/small/metrics.csv"
    with started(tacit, command) as process:
        wait_until(lambda: metrics.exists() and len(metrics.read_text().splitlines()) > 3, process)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 128 + signal.SIGTERM
    frozen = tacit.json("eval", "--load", "run", *CPU)["top1"]  # The best so far is there to use.
    earlier = ladder_of(tacit)

    done = tacit.run(*command, "--json")
    result, ladder = json.loads(done.stdout), ladder_of(tacit)
    assert "resumed at step" in done.stderr and all(ladder[name]["top1"] == earlier[name]["top1"] for name in earlier)
    assert ladder["small"]["top1"] is None and ladder["small"]["agreement"] > 0  # It has seen every label.
    assert ladder["small"]["taken"] == (ladder["small"]["agreement"] >= ladder["paws"]["top1"])
    assert result["kept"] == "small" and result["top1"] > frozen
    assert tacit.json("eval", "--load", "run", *CPU)["top1"] == result["top1"]
    assert np.load(tacit.folder / result["embeddings"]).shape == (2700, 128)


def test_with_enough_labels_the_last_blocks_train_and_are_scored_on_others(tacit, trunk, blots):
    result = tacit.json(*train(blots, trunk, "--labels-per-class", 600, "--minutes", 0.1, "--logdir", "run"))
    ladder = ladder_of(tacit)
    assert list(ladder) == ["linear", "unfrozen"]
    assert (ladder["linear"]["labels"], ladder["unfrozen"]["labels"]) == (2400, 480)
    assert result["kept"] == "unfrozen" and abs(result["top1"] - ladder["unfrozen"]["top1"]) < 8
    tacit.run("predict", "--load", "run", "--data", blots, "--out", "p.csv", *CPU)
    confidence = np.mean([float(row["confidence"]) for row in table(tacit.folder / "p.csv")[2400:]])
    assert abs(100 * confidence - result["top1"]) < 8


def test_a_rung_that_diverges_leaves_the_best_so_far(tacit, trunk, blots):
    command = train(blots, trunk, "--labels-per-class", 600, "--minutes", 0.1, "--lr", 1e9, "--trunk-rate", 1e9)
    result = tacit.json(*command, "--logdir", "run")
    assert result["kept"] == "linear" and "not finite" in ladder_of(tacit)["unfrozen"]["reason"]
    assert tacit.json(*command, "--logdir", "run") == result


def test_more_labels_are_a_new_run_and_a_mistake_can_be_mended(tacit, trunk, stripes):
    shutil.copytree(stripes / "val", tacit.folder / "few")
    command = train(stripes / "train", trunk, "--labeled", "few")
    first = tacit.json(*command)
    (tacit.folder / "few/new").mkdir()
    (tacit.folder / "few/new/a.jpg").write_bytes(b"\xff\xd8\xff")
    assert 'the class "new"' in tacit.run(*command, "--logdir", "run", status=2).stderr
    shutil.copy(stripes / "train/flat/1.jpg", tacit.folder / "few/new/a.jpg")
    tacit.run(*command, "--logdir", "run")
    assert len(head_of(tacit, "run")) == 4 and tacit.json(*command)["checkpoint"] != first["checkpoint"]


def test_without_labels_the_features_are_the_pretrained_ones(tacit, trunk, stripes):
    result = tacit.json(*train(stripes, trunk, "--logdir", "run"))
    assert result["kept"] == "features" and list(ladder_of(tacit)) == ["features"]
    tacit.run("embed", "--load", trunk, "--data", stripes, *SIZE, "--out", "own.npy", *CPU)
    np.testing.assert_allclose(
        np.load(tacit.folder / result["embeddings"]), np.load(tacit.folder / "own.npy"), atol=1e-5
    )
    assert tacit.json("eval", "--load", "run", *CPU)["knn_top1"] == result["knn_top1"]

    shutil.copytree(stripes / "val/flat", tacit.folder / "plain")
    (tacit.folder / "plain/broken.jpg").write_bytes(b"\xff\xd8\xff")
    result = tacit.json(*train("plain", trunk))
    assert "knn_top1" not in result and len(np.load(tacit.folder / result["embeddings"])) == 7


def test_adapting_is_kept_only_if_the_folders_classes_show_a_gain(tacit, trunk, blots):
    result = tacit.json(*train(blots, trunk, "--minutes", 0.06, "--logdir", "run"))
    before, after = ladder_of(tacit).values()
    assert after["name"] == "adapted" and result["kept"] == ("adapted" if after["taken"] else "features")
    assert after["top1"] > before["top1"] or not after["taken"]
    features, labels = np.load(tacit.folder / result["embeddings"]), np.arange(2400) % 4
    vote = KNeighborsClassifier(200, metric="cosine", weights=lambda d: np.exp(-d / 0.1)).fit(features[:2400], labels)
    assert result["knn_top1"] == pytest.approx(100 * vote.score(features[2400:], labels[:300]), abs=0.7)


def test_small_ends_with_a_student_and_says_what_it_cost(tacit, trunk, stripes):
    student = ("--small", "--arch", "resnet18", "--width", 0.125)
    done = tacit.run(
        *train(stripes, trunk, "--labels-per-class", 4, *student, "--minutes", 0.05, "--logdir", "run", "--json")
    )
    result = json.loads(done.stdout)
    assert result["kept"] == "student" and result["speedup"] > 0 and "times as fast" in done.stderr
    assert f"top-1 {result['top1']:.1f}% for the teacher's {result['teacher_top1']:.1f}%" in done.stderr
    assert np.load(tacit.folder / result["embeddings"]).shape == (93, 64)
    assert tacit.json("eval", "--load", "run", *CPU)["top1"] == result["top1"]


def test_a_student_of_many_images_learns_the_ladders_features_but_for_those_that_score_it(tacit, trunk, blots):
    student = ("--small", "--arch", "resnet18", "--width", 0.0625)
    tacit.run(*train(blots, trunk, "--labels-per-class", 5, *student, "--minutes", 0.04, "--logdir", "run"), ranks=2)
    taught = load_file(tacit.folder / "run/rungs/student/teacher.safetensors")
    assert taught["images"].tolist() == list(range(20, 2400)) and ladder_of(tacit)["student"]["labels"] == 20


def test_two_ranks_climb_the_same_ladder(tacit, trunk, stripes):
    results = [tacit.json(*train(stripes, trunk, "--labels-per-class", 2, "--logdir", n), ranks=n) for n in (1, 2)]
    assert results[0]["top1"] == results[1]["top1"] and results[0]["kept"] == results[1]["kept"]
    np.testing.assert_allclose(head_of(tacit, "1"), head_of(tacit, "2"), rtol=1e-2, atol=1e-2)
    np.testing.assert_allclose(*(np.load(tacit.folder / result["embeddings"]) for result in results), atol=1e-5)


def test_a_large_folder_gets_smaller_images_and_a_sample(tacit, blots):
    tiny_vits.of_transformers("Dinov2", patch_size=14, image_size=224).save_pretrained(tacit.folder / "vit")
    for minutes, side, sampled in ((10, 224, False), (0.002, 112, True)):
        command = ("train", blots, "--init", "vit", "--labels-per-class", 2, "--minutes", minutes, *CPU)
        with subprocess.Popen(tacit.command(*command), cwd=tacit.folder, stderr=subprocess.PIPE, text=True) as process:
            assert next(line for line in process.stderr if line.startswith("model")).endswith(f"{side}x{side}\n")
            if not sampled:
                process.kill()
                continue
            assert "64 of the 2400 images, with 8 of the 8 labels" in process.stderr.read()
    assert process.returncode == 0


def test_another_run_is_refused_and_nothing_is_lost(tacit, trunk, stripes):
    command = train(stripes, trunk, "--logdir", "run")
    tacit.run(*command, "--labels-per-class", 2)
    files = {path: path.read_bytes() for path in (tacit.folder / "run").glob("*.*")}

    def refusal(*arguments):
        return tacit.run(*arguments, status=2).stderr.splitlines()[-1]

    assert "another --labels-per-class" in refusal(*command, "--labels-per-class", 3)
    assert "another --seed" in refusal(*command, "--labels-per-class", 2, "--seed", 1)
    assert "other images or labels" in refusal(
        *train(stripes / "val", trunk, "--logdir", "run", "--labels-per-class", 2)
    )
    assert "ask for one training" in refusal(*command, "--steps", 2)
    assert "holds a run of tacit ladder" in refusal(*tacit.tiny(stripes, "run"))
    shutil.rmtree(tacit.folder / "run/rungs")
    assert "rungs/" in refusal(*command, "--labels-per-class", 2)
    assert files == {path: path.read_bytes() for path in (tacit.folder / "run").glob("*.*")}

    (tacit.folder / "mine").mkdir()
    (tacit.folder / "mine/latest.safetensors").write_text("kept")
    assert "did not write" in refusal(*train(stripes, trunk, "--logdir", "mine"))
    assert "--init none" in tacit.refusal("train", stripes, "--small", "--init", "none")
    assert "--epochs" in tacit.refusal("train", stripes, "--small", "--epochs", 1)
