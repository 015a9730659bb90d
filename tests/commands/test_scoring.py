"""knn, probe, finetune, search, predict and eval, against PyTorch and scikit-learn."""

import csv
import json
import math
import os
import re
import shutil
import signal
import struct
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import BUILD, Tacit
from PIL import Image
from pytorch_oracle import narrow_resnet, relative_error, under
from runs import at_rename
from safetensors.torch import load_file
from sklearn.metrics import top_k_accuracy_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchvision.models.resnet import BasicBlock

CPU = ("--device", "cpu", "--precision", "fp32", "--threads", 1)
MODEL = ("--arch", "resnet18", "--width", 0.0625)
CLASSES = list("abcdefg")


@pytest.fixture(scope="module")
def swatches(tmp_path_factory):
    """Images of one colour each, which no crop or flip changes: 42 for training and 101 for validation, where the
    first class is missing, so that folders in the same place are not the same class."""
    root = tmp_path_factory.mktemp("swatches")
    random = np.random.default_rng(0)
    centres = random.uniform(50, 205, (len(CLASSES), 3))
    for split, labels in (("train", np.arange(42) % 7), ("val", 1 + np.arange(101) % 6)):
        for i, label in enumerate(labels):
            (root / split / CLASSES[label]).mkdir(parents=True, exist_ok=True)
            colour = tuple(random.normal(centres[label], 30).clip(0, 255).astype(int))
            Image.new("RGB", (16, 16), colour).save(root / split / CLASSES[label] / f"{i}.png")
    return root


class Embedded:
    def __init__(self, tacit, load, data, *more):
        tacit.run("embed", "--load", load, "--data", data, "--out", "f.npy", *CPU, *more)
        self.features = np.load(tacit.folder / "f.npy").astype(float)
        with open(tacit.folder / "f.csv", newline="") as file:
            self.paths = np.array([row["path"] for row in csv.DictReader(file)])

    def split(self, name):
        rows = [path.split("/")[-3] == name for path in self.paths]
        return self.features[rows], np.array([CLASSES.index(path.split("/")[-2]) for path in self.paths[rows]])


@pytest.fixture(scope="module")
def moco(tmp_path_factory, swatches):
    """A finished run, whose running statistics have moved."""
    tacit = Tacit(tmp_path_factory.mktemp("moco"))
    tacit.run(*tacit.tiny(swatches, "run", "--epochs", 5, "--precision", "fp32", "--no-score"))
    return tacit.folder / "run"


@pytest.fixture(scope="module")
def embedded(moco, swatches):
    return Embedded(Tacit(moco.parent), moco, swatches)


def weights_of(tacit, run):
    return load_file(tacit.folder / run / "latest.safetensors")


def rows_of(done):
    return list(csv.DictReader(done.stdout.splitlines()))


def accuracies(chances, labels):
    tops = (top_k_accuracy_score(labels, chances, k=k, labels=range(chances.shape[1])) for k in (1, 5))
    return tuple(round(100 * top, 2) for top in tops)


def weighted_vote(bank, labels, queries, k, temperature=0.1):
    voters = KNeighborsClassifier(k, metric="cosine", weights=lambda distance: np.exp(-distance / temperature))
    return voters.fit(bank, labels).predict_proba(queries)


def test_knn_is_scikit_learns_weighted_vote(tacit, moco, swatches, embedded):
    knn = ("knn", "--load", moco, "--data", swatches, *CPU)
    queries, truth = embedded.split("val")
    result = tacit.json(*knn)
    chances = weighted_vote(*embedded.split("train"), queries, 42)
    assert (result["knn_top1"], result["knn_top5"]) == accuracies(chances, truth)
    assert result["knn_top1_by_class"] == {
        CLASSES[c]: round(100 * (chances.argmax(1)[truth == c] == c).mean(), 2) for c in range(1, 7)
    }
    assert tacit.json("eval", "--load", moco, *CPU)["knn_top1"] == result["knn_top1"]

    head = Embedded(tacit, moco, swatches, "--features", "head")
    chances = weighted_vote(*head.split("train"), head.split("val")[0], 9, 0.02)
    result = tacit.json(*knn, "--features", "head", "--top-k", 9, "--temperature", 0.02)
    assert result["knn_top1"] == accuracies(chances, truth)[0]


def test_a_tied_majority_goes_to_the_nearer_class(tacit, moco, swatches, embedded):
    (bank, labels), (queries, truth) = embedded.split("train"), embedded.split("val")
    nearest = NearestNeighbors(n_neighbors=4, metric="cosine").fit(bank).kneighbors(queries, return_distance=False)
    tallies = [Counter(labels[row]).most_common() for row in nearest]  # Equal counts stay in the order met.
    assert sum(len(tally) > 1 and tally[0][1] == tally[1][1] for tally in tallies) > 5
    result = tacit.json("knn", "--load", moco, "--data", swatches, "--majority", "--top-k", 4, *CPU)
    assert result["knn_top1"] == round(100 * np.mean([tally[0][0] for tally in tallies] == truth), 2)


def test_a_vote_of_all_spans_several_blocks(tacit, moco):
    random = np.random.default_rng(0)
    labels = random.integers(0, 7, 5300, np.uint8)
    pixels = random.normal(30 * labels[:, None, None] + 30, 60, (len(labels), 4, 4)).clip(0, 255).astype(np.uint8)
    (tacit.folder / "idx").mkdir()
    for name, rows in (("train", slice(4200)), ("t10k", slice(4200, None))):
        for kind, array in (("images-idx3", pixels[rows]), ("labels-idx1", labels[rows])):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (tacit.folder / f"idx/{name}-{kind}-ubyte").write_bytes(header + array.tobytes())

    features = Embedded(tacit, moco, "idx", "--image-size", 4).features
    chances = weighted_vote(features[:4200], labels[:4200], features[4200:], 4200, 0.005) / np.bincount(labels[:4200])
    everyone = ("--top-k", 5000, "--temperature", 0.005, "--image-size", 4)
    result = tacit.json("knn", "--load", moco, "--data", "idx", *everyone, *CPU)
    assert result["images"] == 1100 and result["knn_top1"] > 25
    # Among so many, one vote may be close enough for rounding to decide it.
    assert (result["knn_top1"], result["knn_top5"]) == pytest.approx(accuracies(chances, labels[4200:]), abs=0.11)


def test_search_lists_the_nearest_of_both_splits(tacit, moco, swatches, embedded):
    query = embedded.paths[50]
    rows = rows_of(tacit.run("search", "--load", moco, "--data", swatches, query, "--top-k", 20, *CPU))
    cosines = dict(zip(embedded.paths, cosine_similarity(embedded.features[[50]], embedded.features)[0], strict=True))
    assert len({row["path"] for row in rows}) == 20 and {row["path"].split("/")[-3] for row in rows} == {"train", "val"}
    for listed in ([float(row["similarity"]) for row in rows], [cosines[row["path"]] for row in rows]):
        assert listed == pytest.approx(sorted(cosines.values(), reverse=True)[1:21], abs=2e-6)
    assert {row["query"] for row in rows} == {query} and query not in {row["path"] for row in rows}


def test_search_takes_several_queries_and_knows_each_by_any_path(tacit, moco, swatches, embedded):
    (tacit.folder / "linked").symlink_to(swatches)
    queries = [embedded.paths[3], embedded.paths[50].replace(str(swatches), "linked"), "a, copy.png"]
    shutil.copy(embedded.paths[7], tacit.folder / queries[2])
    rows = rows_of(tacit.run("search", "--load", moco, "--data", swatches, *queries, "--top-k", 200, *CPU))
    others = [{row["path"] for row in rows if row["query"] == query} for query in queries]
    assert [set(embedded.paths) - found for found in others] == [{embedded.paths[3]}, {embedded.paths[50]}, set()]


def descend(layer, features, labels, rates):
    """Whole-batch SGD with momentum. Returns the last loss."""
    optimiser = torch.optim.SGD(layer, 0, momentum=0.9)
    for optimiser.param_groups[0]["lr"] in rates:
        optimiser.zero_grad()
        loss = F.cross_entropy(F.linear(torch.tensor(features), *layer), torch.tensor(labels))
        loss.backward()
        optimiser.step()
    return loss.item()


def layer_of(tensors):
    return [tensors[f"encoder.classifier.{name}"].double() for name in ("weight", "bias")]


def check_a_layers_results(tacit, run, result, swatches, embedded):
    """The scores and the predictions are those of the saved layer."""
    layer = layer_of(weights_of(tacit, run))
    for prefix, split in (("", "val"), ("train_", "train")):
        features, labels = embedded.split(split)
        logits = F.linear(torch.tensor(features), *layer).numpy()
        assert (result[prefix + "top1"], result[prefix + "top5"]) == accuracies(logits, labels)

    rows = rows_of(tacit.run("predict", "--load", run, "--data", swatches, *CPU))
    confidences, classes = F.linear(torch.tensor(embedded.features), *layer).softmax(1).max(1)
    assert [(row["path"], row["class"]) for row in rows] == [
        (path, CLASSES[c]) for path, c in zip(embedded.paths, classes, strict=True)
    ]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(confidences.tolist(), abs=1e-3)


def test_a_probe_is_pytorchs_and_leaves_the_trunk_as_it_was(tacit, moco, swatches, embedded):
    probe = ("probe", "--load", moco, "--data", swatches, "--batch", 42, "--epochs", 10, *CPU)
    tacit.run(*probe, "--logdir", "start", "--lr", 0, "--max-steps", 1, "--no-score")
    start = layer_of(weights_of(tacit, "start"))
    assert start[0].std().item() == pytest.approx(0.01, rel=0.2) and not start[1].any()

    tacit.run(*probe, "--logdir", "run", "--max-steps", 4)
    result = tacit.json("probe", "--data", swatches, "--logdir", "run", *CPU)  # It resumes without --load.
    layer = [tensor.clone().requires_grad_() for tensor in start]
    loss = descend(layer, *embedded.split("train"), 30 * 42 / 256 * np.array([1] * 6 + [0.1, 0.01, 1e-3, 1e-4]))
    assert result["protocol"] == "standard" and result["loss"] == pytest.approx(loss, rel=1e-3)
    for before, after, expected in zip(start, layer_of(weights_of(tacit, "run")), layer, strict=True):
        assert relative_error(after - before, expected.detach() - before) < 1e-3
    check_a_layers_results(tacit, "run", result, swatches, embedded)

    trunk = {k: v for k, v in under(weights_of(tacit, moco), "encoder.").items() if not k.startswith("fc.")}
    probed = under(weights_of(tacit, "run"), "encoder.")
    assert set(probed) - set(trunk) == {"classifier.weight", "classifier.bias"}
    assert all(torch.equal(probed[name], tensor) for name, tensor in trunk.items())
    assert trunk["bn1.running_mean"].any()


def test_a_probe_runs_on_fake_input_and_saves_nothing(tacit, moco):
    result = tacit.json("probe", "--load", moco, "--fake", "--batch", 4, "--max-steps", 1, *CPU)
    assert result["loss"] == pytest.approx(math.log(1000), abs=0.3) and not list(tacit.folder.iterdir())


def test_the_fast_probe_fits_standardised_features_at_the_best_held_out_rate(tacit, moco, swatches, embedded):
    fast = ("probe", "--fast", "--load", moco, "--batch", 42, "--epochs", 40, *CPU)
    done = tacit.run(*fast, "--data", swatches, "--logdir", "run", "--json")
    result = json.loads(done.stdout)
    assert result["protocol"] == "fast" and "not comparable" in done.stderr
    words = [line.split() for line in done.stderr.splitlines()]
    trials = {float(line[0]): float(line[1].rstrip("%")) for line in words if re.fullmatch(r"[\d.]+", line[0])}
    assert len(trials) == 11 and trials[result["lr"]] == max(trials.values()) > min(trials.values())
    check_a_layers_results(tacit, "run", result, swatches, embedded)

    # The validation images have no say.
    tacit.run(*fast, "--data", swatches / "train", "--logdir", "blind")
    assert all(map(torch.equal, layer_of(weights_of(tacit, "blind")), layer_of(weights_of(tacit, "run"))))

    tacit.run(*fast, "--data", swatches, "--logdir", "given", "--lr", 0.1)
    features, labels = embedded.split("train")
    scaled = (features - features.mean(0)) / np.sqrt(features.var(0) + 1e-4 * features.var(0).mean())
    layer = [torch.zeros_like(tensor, requires_grad=True) for tensor in layer_of(weights_of(tacit, "given"))]
    descend(layer, scaled, labels, 0.05 * (1 + np.cos(np.pi * np.arange(40) / 40)))
    logits = F.linear(torch.tensor(features), *layer_of(weights_of(tacit, "given")))
    assert relative_error(logits, F.linear(torch.tensor(scaled), *layer).detach()) < 1e-3


def test_fine_tuning_is_pytorchs(tacit, moco, swatches, embedded):
    # In double precision: on flat images, one ReLU that flips does so at every pixel.
    finetune = ("finetune", "--load", moco, "--data", swatches, "--batch", 42, "--epochs", 3, "--image-size", 8)
    finetune += ("--zero-init", "--lr", 0.05, "--weight-decay", 0.01, "--device", "reference", "--no-score")
    tacit.run(*finetune, "--logdir", "run")

    net = narrow_resnet(BasicBlock, (2, 2, 2, 2), base=weights_of(tacit, moco)["encoder.bn1.bias"].numel(), v2=True)
    net.load_state_dict(under(weights_of(tacit, moco), "encoder."))
    net.fc = torch.nn.Linear(net.inplanes, 7).double()
    for tensor in net.fc.parameters():
        tensor.data.zero_()
    before = {name: tensor.clone() for name, tensor in net.state_dict().items() if "num_batches" not in name}
    colours = torch.tensor([Image.open(path).getpixel((0, 0)) for path in embedded.paths[:42]]).double() / 255
    images = (colours - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    velocities = {tensor: torch.zeros_like(tensor) for tensor in net.parameters()}
    for rate in 0.025 * (1 + np.cos(np.pi * np.arange(3) / 3)):
        net.zero_grad()
        logits = net(images[:, :, None, None].expand(-1, -1, 8, 8))
        F.cross_entropy(logits, torch.tensor(embedded.split("train")[1])).backward()
        for tensor, velocity in velocities.items():
            step = rate * (tensor.grad + (0.01 if tensor.ndim > 1 else 0) * tensor.data)
            tensor.data += 0.9 * velocity.mul_(0.9).sub_(step) - step

    after = under(weights_of(tacit, "run"), "encoder.")
    for name, start in before.items():
        ours = after[name.replace("fc.", "classifier.")]
        assert relative_error(ours - start, net.state_dict()[name] - start) < 1e-5, name


def test_supervised_training_learns_from_the_drawn_labels_alone(tacit, stripes):
    done = tacit.run(
        *("finetune", "--data", stripes, *MODEL, "--image-size", 16, "--labels-per-class", 16, "--epochs", 40),
        *("--logdir", "run", "--json", *CPU),
    )
    result = json.loads(done.stdout)
    assert "48 training images" in done.stderr
    assert result["train_top1"] > 65 and result["top1"] > 50  # Chance is 33.
    assert tacit.json("eval", "--load", "run", *CPU)["top1"] == result["top1"]


def test_a_paws_run_classifies_by_soft_nearest_neighbours(tacit, swatches):
    paws = ("paws", "--data", swatches, *MODEL, "--batch", 8, "--epochs", 1, "--save-steps", 3, "--pred-head")
    trained = tacit.json(*paws, "--support-images", 2, "--logdir", "run", *CPU)
    head = Embedded(tacit, "run", swatches, "--features", "head")
    chances = weighted_vote(*head.split("train"), head.features, 42)
    assert trained["top1"] == tacit.json("eval", "--load", "run", *CPU)["top1"]

    # The last checkpoint needs no run folder and no images.
    (tacit.folder / "run/latest.safetensors").rename(tacit.folder / "moved.safetensors")
    predict = ("predict", "--load", "moved.safetensors", "--data", swatches, *CPU)
    for more, ranks in (((), 2), (("--labeled", swatches), 1)):
        rows = tacit.json(*predict, *more, ranks=ranks)["predictions"]
        assert [row["class"] for row in rows] == [CLASSES[c] for c in chances.argmax(1)]
        assert [row["confidence"] for row in rows] == pytest.approx(chances.max(1), abs=1e-4)
    assert tacit.json("eval", "--load", "run/step-00000003.safetensors", "--use-pred", *CPU)["images"] == 101

    # Fine-tuning finds the run's images, keeps its first head layer, and starts at chance.
    result = tacit.json("finetune", "--load", "run", "--logdir", "tuned", "--max-steps", 1, "--lr", 1e-6, *CPU)
    assert result["loss"] == pytest.approx(math.log(7))
    kept, source = (
        under(load_file(tacit.folder / f), "encoder.fc.") for f in (result["checkpoint"], "moved.safetensors")
    )
    assert torch.equal(kept["fc1.weight"], source["fc1.weight"]) and "fc2.weight" not in kept
    assert tacit.json("eval", "--load", "tuned", *CPU)["top1"] == result["top1"]


def test_every_image_counts_once_on_any_number_of_ranks(tacit, moco, swatches, embedded):
    def results(ranks):
        run = f"run{ranks}"
        probe = ("probe", "--load", moco, "--data", swatches, "--batch", 18, "--lr", 0.5, "--epochs", 3)
        probed = tacit.json(*probe, "--logdir", run, *CPU, ranks=ranks)
        knn = tacit.json("knn", "--load", moco, "--data", swatches, "--batch", 18, "--top-k", 7, *CPU, ranks=ranks)
        predict = ("predict", "--load", moco, "--data", swatches / "val", "--batch", 18, *CPU)
        rows = [(row["path"], row["class"]) for row in rows_of(tacit.run(*predict, ranks=ranks))]
        return {name: value for name, value in probed.items() if "top" in name}, knn, rows

    _, knn, rows = alone = results(1)
    assert knn["images"] == 101 and [path for path, _ in rows] == list(embedded.paths[42:])
    assert results(2) == alone and results(3) == alone

    # Fewer images than ranks.
    for path in embedded.paths[[42, -1]]:
        (tacit.folder / "two" / path.split("/")[-2]).mkdir(parents=True)
        shutil.copy(path, tacit.folder / "two" / path.split("/")[-2])
    evaluate = ("eval", "--load", "run1", "--val", "two", *CPU)
    assert tacit.json(*evaluate, ranks=3) == tacit.json(*evaluate) | {"images": 2}
    rows = rows_of(tacit.run("predict", "--load", moco, "--labeled", "two", "--data", "two", *CPU, ranks=3))
    assert [row["path"].split("/")[-2] for row in rows] == [row["class"] for row in rows] == ["b", "g"]


@pytest.mark.skipif(not (BUILD / "emulated").exists(), reason="built without CUDA")
@pytest.mark.parametrize("protocol", [(), ("--fast",)])
def test_a_probe_on_the_emulated_gpu_is_the_cpus(tacit, moco, swatches, protocol):
    tacit.env = {"TACIT_MODULE_PATH": str(BUILD / "emulated")}
    probe = ("probe", *protocol, "--load", moco, "--data", swatches / "train", "--image-size", 4, "--lr", 0.1)
    for device in ("cpu", "cuda"):
        tacit.run(*probe, "--batch", 14, "--epochs", 1, "--no-score", "--logdir", device, *CPU, "--device", device)
    for ours, expected in zip(*(layer_of(weights_of(tacit, run)) for run in ("cuda", "cpu")), strict=True):
        assert relative_error(ours, expected) < 1e-3


def test_classes_match_by_name(tacit, moco, swatches):
    shutil.copytree(swatches / "val/g", tacit.folder / "some/g")
    shutil.copytree(swatches / "val/b", tacit.folder / "some/0 unknown")
    done = tacit.run("eval", "--load", moco, "--val", f"all={swatches}", "--val", "some", "--json", *CPU)
    sets = json.loads(done.stdout)["sets"]
    assert sets["some"]["knn_top1_by_class"] == {"0 unknown": 0, "g": sets["all"]["knn_top1_by_class"]["g"]}
    assert sets["some"]["knn_top1_by_class"]["g"] > 0 and "they count as wrong" in done.stderr

    (tacit.folder / "some/g").rename(tacit.folder / "some/G")
    assert "the same names" in tacit.refusal("eval", "--load", moco, "--val", "some", *CPU)


@pytest.fixture
def background(tacit):
    """Starts the program, and ends what is left of it after the test."""
    processes = []

    def start(*arguments, env=None):
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env)
        processes.append(subprocess.Popen(tacit.command(*arguments), cwd=tacit.folder, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def read_until(process, words):
    assert any(words in line for line in process.stderr)


def test_a_watcher_follows_a_live_run_past_a_damaged_checkpoint(tacit, swatches, background):
    watch = ("eval", "--load", "run", "--watch", "--json", *CPU)
    early = background(*watch, "--val", f"early={swatches}")
    read_until(early, "for a training to start")
    early.send_signal(signal.SIGSTOP)

    trainer = background(
        *tacit.tiny(swatches, "run", "--epochs", 60, "--save-steps", 30, "--precision", "fp32", "--json"),
        env=os.environ | at_rename(tacit, 'if (std::strstr(to, "step-00000060") && !count++) std::raise(SIGSTOP);'),
    )
    assert os.waitid(os.P_PID, trainer.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED
    first = tacit.folder / "run/step-00000030.safetensors"
    first.write_bytes(first.read_bytes()[:-100])

    # With no patience at all, only the live training keeps this one waiting.
    watcher = background(*watch, "--wait", 0, "--val", swatches / "val", "--val", f"own={swatches / 'train'}")
    read_until(watcher, "skipping step 30")
    for process in (early, trainer):
        process.send_signal(signal.SIGCONT)
    trained = json.loads(trainer.communicate(timeout=300)[0])
    for process, name in ((watcher, "val"), (early, "early")):
        result = json.loads(process.communicate(timeout=300)[0])
        assert (result["scored"], result["skipped"], result["finished"]) == ([60, 90, 120], [30], True)
        assert process.returncode == 0 and result["knn_top1"] == trained["knn_top1"]
        events = EventAccumulator(str(tacit.folder / "run/eval" / name)).Reload().Scalars("score/knn_top1")
        assert [event.step for event in events] == [60, 90, 120]
        assert events[-1].value == pytest.approx(trained["knn_top1"], abs=0.01)
    assert EventAccumulator(str(tacit.folder / "run/eval/own")).Reload().Scalars("score/knn_top5")


def test_a_watcher_ends_when_no_training_comes(tacit, swatches):
    watch = ("eval", "--load", "run", "--watch", "--wait", 0, *CPU)
    assert "no checkpoint to score" in tacit.refusal(*watch) and not (tacit.folder / "run").exists()
    tacit.run(*tacit.tiny(swatches, "run", "--max-steps", 2, "--no-score"))
    result = tacit.json(*watch)
    assert (result["scored"], result["finished"]) == ([2], False)


def test_bad_input_gets_one_message(tacit, moco, swatches):
    flat = swatches / "val/b"
    shutil.copy(moco / "latest.safetensors", tacit.folder / "moved.safetensors")
    (tacit.folder / "mine.csv").write_text("my,notes\n")
    for words, *command in (
        ("--load", "probe", "--data", swatches),
        ("two classes", "probe", "--load", moco, "--data", flat),
        ("--arch", "finetune", "--load", moco, "--data", swatches, "--arch", "resnet34"),
        ("two classes", "knn", "--load", moco, "--data", flat),
        ("IMAGE is missing", "search", "--load", moco, "--data", flat),
        ("--labeled", "predict", "--load", "moved.safetensors", "--data", flat),
        ("--out", "predict", "--load", moco, "--data", flat, "--out", "mine.csv"),
        ("--use-pred", "predict", "--load", moco, "--data", flat, "--use-pred"),
        ("no labels", "eval", "--load", moco, "--val", flat),
        ("two sets", "eval", "--load", moco, "--val", swatches / "val", "--val", f"val={swatches}"),
        ("run folder", "eval", "--load", "moved.safetensors", "--watch"),
    ):
        assert words in tacit.refusal(*command, *CPU), command
    assert sorted(path.name for path in tacit.folder.iterdir()) == ["mine.csv", "moved.safetensors"]
    assert (tacit.folder / "mine.csv").read_text() == "my,notes\n"
