"""An ONNX export gives what its run was scored by: ONNX Runtime against `predict`, `embed` and scikit-learn."""

import csv
import json
import shutil
import struct

import numpy as np
import pytest
from conftest import CPU, Tacit
from feature_checks import assert_agree, last_words, onnx_session, standardised
from PIL import Image
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier

RESNET = ("--arch", "resnet18", "--width", 0.0625)
SPHERENET = ("--arch", "spherenet20", "--width", 0.0625)
VIT = ("--arch", "vit_tiny_patch4", "--arch-options", "dim=32,heads=2,depth=2,mlp-dim=48", "--image-size", 16)
SIZES = {'=a,"b"': 5, "class": 14, "même": 8, "path": 21}  # Uneven, and with names that could upset a table.
CLASSES = list(SIZES)


@pytest.fixture(scope="module")
def patterns(tmp_path_factory):
    """Images of the networks' own size, so that nothing resamples them. Their classes overlap."""
    root = tmp_path_factory.mktemp("patterns")
    random = np.random.default_rng(0)
    for name, size in SIZES.items():
        pattern = random.uniform(90, 170, (4, 4, 3))
        for split, count in (("train", size), ("val", 5)):
            (root / split / name).mkdir(parents=True)
            for i in range(count):
                pixels = np.kron(random.normal(pattern, 35), np.ones((4, 4, 1))).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(root / split / name / f"{i:02}.png")
    return root


@pytest.fixture(scope="module")
def runs(tmp_path_factory, patterns):
    tacit = Tacit(tmp_path_factory.mktemp("runs"))
    paws = ("paws", "--labeled", patterns / "train", "--batch", 8, "--epochs", 2, "--pred-head")
    for name, command in {
        "moco": ("moco", "--v2", *RESNET, "--batch", 16, "--queue", 32, "--epochs", 5),
        "mocov3": ("mocov3", *RESNET, "--epochs", 5),  # Its head has no biases, and DINO's has GELU.
        "dino": ("dino", *RESNET, "--epochs", 5),
        "paws": (*paws, *RESNET),
        "paws-vit": (*paws, *VIT, "--use-pred"),
        "probe": ("probe", "--fast", "--lr", 0.003, "--load", "moco"),
        "finetune": ("finetune", "--load", "paws", "--epochs", 30),  # It keeps a hidden layer with batch norm.
        "finetune-vit": ("finetune", *VIT, "--epochs", 40, "--lr", 0.003),
    }.items():
        tacit.run(*command, "--data", patterns, *CPU, "--logdir", name)
    tacit.run("export", "--load", "moco", "--out", "imported")
    return tacit.folder


def images_in(folder):
    return sorted(folder.glob("*/*.png"))


def labels_in(folder):
    return np.array([CLASSES.index(path.parent.name) for path in images_in(folder)])


def outputs_on(tacit, paths):
    """Of t.onnx, by name and in order, on pixels that are prepared as its metadata says."""
    session = onnx_session(tacit)
    recorded = session.get_modelmeta().custom_metadata_map
    pixels = np.stack([Image.open(path) for path in paths])
    images = standardised(pixels, [json.loads(recorded[key]) for key in ("input.mean", "input.std")]).numpy()
    parts = [session.run(None, {"images": part}) for part in (images[:1], images[1:])]
    outputs = {output.name: np.concatenate(each) for output, *each in zip(session.get_outputs(), *parts, strict=True)}
    assert [output.shape for output in session.get_outputs()] == [["batch", x.shape[1]] for x in outputs.values()]
    assert json.loads(recorded.get("classes", "null")) == (CLASSES if "probabilities" in outputs else None)
    return outputs


def embedded(tacit, load, data, *flags):
    tacit.run("embed", "--load", load, "--data", data, "--out", "f.npy", *CPU, *flags)
    return np.load(tacit.folder / "f.npy")


def assert_as_predicted(tacit, probabilities, load, data, *flags):
    table = tacit.run("predict", "--load", load, "--data", data, "--probabilities", *CPU, *flags).stdout
    header, *rows = csv.reader(table.splitlines())
    assert header == ["path", "class", "confidence", *(f"p_{name}" for name in CLASSES)]
    assert [row[0] for row in rows] == [str(path) for path in images_in(data)]
    assert all(row[2] == max(row[3:]) for row in rows)
    assert [row[1].removeprefix("'") for row in rows] == [CLASSES[best] for best in probabilities.argmax(1)]
    assert probabilities.std(0).max() > 0.01, "the images must matter"
    np.testing.assert_allclose(probabilities, np.float32([row[3:] for row in rows]), atol=2e-5)


@pytest.mark.parametrize(
    ("run", "flags"),
    [
        ("probe", ()),
        ("finetune", ()),
        ("finetune-vit", ()),
        ("paws", ()),
        ("paws", ("--use-pred", "--top-k", 7)),
        ("paws-vit", ()),
        ("moco", ()),
        ("moco", ("--features", "head", "--top-k", 10)),
        ("mocov3", ("--features", "head")),
        ("dino", ("--features", "head")),
    ],
)
def test_the_probabilities_are_those_of_predict(tacit, runs, patterns, run, flags):
    result = tacit.json("export", "--load", runs / run, "--out", "t.onnx", *flags)
    outputs = outputs_on(tacit, images_in(patterns / "val"))
    assert list(outputs) == result["outputs"] == ["features", "probabilities"]
    assert_as_predicted(tacit, outputs["probabilities"], runs / run, patterns / "val", *flags)
    assert_agree(embedded(tacit, "t.onnx", patterns / "val"), outputs["features"])  # It still imports as a trunk.


def test_imported_weights_vote_as_in_scikit_learn(tacit, runs, patterns):
    export = ("export", "--load", runs / "imported", "--out", "t.onnx")
    assert tacit.json(*export)["outputs"] == ["features"]
    assert "Give --labeled" in last_words(tacit, *export, "--probabilities")

    shutil.copytree(patterns / "train", tacit.folder / "voters")
    (tacit.folder / "voters/class/03-broken.png").write_text("not an image")
    done = tacit.run(*export, "--labeled", "voters", "--top-k", 9)
    assert "holds the features of 48 labelled images" in done.stderr
    voters = KNeighborsClassifier(9, metric="cosine", weights=lambda distance: np.exp(-distance / 0.1))
    voters.fit(outputs_on(tacit, images_in(patterns / "train"))["features"], labels_in(patterns / "train"))
    outputs = outputs_on(tacit, images_in(patterns / "val"))
    votes = voters.predict_proba(outputs["features"]) / list(SIZES.values())
    np.testing.assert_allclose(outputs["probabilities"], votes / votes.sum(1, keepdims=True), atol=2e-5)


@pytest.mark.parametrize("run", ["probe", "paws"])
def test_ranks_predict_the_same_probabilities(tacit, runs, patterns, run):
    predict = ("predict", "--load", runs / run, "--data", patterns, "--probabilities", "--batch", 6, *CPU)
    alone, shared = (tacit.json(*predict, ranks=ranks)["predictions"] for ranks in (1, 2))
    assert len(alone) == 68 and list(alone[0]["probabilities"]) == CLASSES
    for ours, theirs in zip(alone, shared, strict=True):
        assert ours["path"] == theirs["path"] and ours["confidence"] == ours["probabilities"][ours["class"]]
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-5)


def test_a_table_of_probabilities_is_replaced_unless_the_user_added_to_it(tacit, runs, patterns):
    predict = ("predict", "--load", runs / "probe", "--data", patterns / "val", "--out", "p.csv", *CPU)
    tacit.run(*predict, "--probabilities")
    tacit.run(*predict)
    table = tacit.folder / "p.csv"
    table.write_text(table.read_text().replace("\n", ",checked\n"))
    assert "did not write it" in tacit.refusal(*predict, "--probabilities")


@pytest.mark.parametrize("model", [RESNET, SPHERENET, VIT], ids=["resnet", "spherenet", "vit"])
def test_an_identity_run_gives_the_embedding_that_was_scored(tacit, patterns, model):
    train = ("identity", "--data", patterns, *model, "--batch", 16, "--epochs", 2, "--optimizer", "adam", "--mirror")
    scores = tacit.json(*train, *CPU, "--logdir", "run")
    val, paths = patterns / "val", images_in(patterns / "val")
    (tacit.folder / "mirrored").mkdir()
    for i, path in enumerate(paths):
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tacit.folder / f"mirrored/{i:02}.png")
    plain, mirrored = (embedded(tacit, "run", data, "--features", "head") for data in (val, "mirrored"))

    export = ("export", "--load", "run", "--out", "t.onnx")
    tacit.run(*export, "--mirror=false")
    outputs = outputs_on(tacit, paths)
    assert list(outputs) == ["features", "embedding"]
    assert_agree(outputs["embedding"], plain)

    tacit.run(*export, "--labeled", patterns / "train", "--top-k", 5)
    outputs = outputs_on(tacit, paths)
    assert list(outputs) == ["features", "embedding", "probabilities"]
    assert_agree(outputs["features"], embedded(tacit, "run", val))
    assert_agree(outputs["embedding"], (plain + mirrored) / 2)
    assert_as_predicted(tacit, outputs["probabilities"], "run", val, "--labeled", patterns / "train", "--top-k", 5)
    cosines, labels = cosine_similarity(outputs["embedding"].astype(float)), labels_in(val)
    precisions = [
        average_precision_score(np.delete(labels == label, i), np.delete(cosines[i], i))
        for i, label in enumerate(labels)
    ]
    assert 100 * np.mean(precisions) == pytest.approx(scores["map"], abs=0.01)


def test_a_run_whose_images_are_gone_or_unlabelled_still_exports(tacit, patterns):
    shutil.copytree(patterns, tacit.folder / "data")
    quick = (*RESNET, "--batch", 8, "--epochs", 1, *CPU)
    tacit.run("moco", "--data", "data", "--queue", 8, *quick, "--logdir", "moco")
    tacit.run("moco", "--data", patterns / "train/path", "--queue", 8, *quick, "--logdir", "unlabelled")
    tacit.run("paws", "--data", "data", "--labels-per-class", 2, *quick, "--logdir", "paws")
    shutil.rmtree(tacit.folder / "data")

    for run, reason in (("moco", "cannot be used"), ("unlabelled", "without classes")):
        export = ("export", "--load", run, "--out", "t.onnx")
        done = tacit.run(*export)
        assert "only features" in done.stderr and reason in done.stderr
        assert reason in last_words(tacit, *export, "--probabilities")
        assert list(outputs_on(tacit, images_in(patterns / "val"))) == ["features"]
    assert tacit.json("export", "--load", "paws", "--out", "t.onnx")["outputs"] == ["features", "probabilities"]


def test_very_many_voters_are_embedded_only_on_request_and_if_they_fit(tacit, patterns):
    labels = (np.arange(100_001) % 2).astype(np.uint8)
    (tacit.folder / "idx").mkdir()
    for kind, array in (("images-idx3", np.repeat(200 * labels, 4).reshape(-1, 2, 2)), ("labels-idx1", labels)):
        header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
        (tacit.folder / f"idx/train-{kind}-ubyte").write_bytes(header + array.tobytes())
    quick = (*RESNET, "--batch", 16, "--max-steps", 1, "--no-score", *CPU)
    tacit.run("moco", "--data", "idx", "--queue", 16, *quick, "--logdir", "moco")
    export = ("export", "--load", "moco", "--out", "t.onnx")
    assert "100001 labelled images would take long" in tacit.run(*export).stderr
    assert "features of 100001 labelled" in tacit.run(*export, "--probabilities", "--batch", 1024, *CPU).stderr

    tacit.run("identity", "--data", patterns, "--embedding", 6000, *quick, "--logdir", "wide")
    assert "at most 2 GiB" in last_words(tacit, "export", "--load", "wide", "--labeled", "idx", "--out", "t.onnx")


def test_what_is_left_out_is_told_and_a_flag_without_effect_is_refused(tacit, runs, patterns):
    for run, lacking in (("probe", "classifier"), ("paws", "head")):
        done = tacit.run("export", "--load", runs / run, "--out", "t.safetensors")
        assert f"The {lacking} that the run was scored with is not in this file" in done.stderr
        bare = tacit.json("export", "--load", runs / run, "--out", "t.onnx", "--probabilities=false")
        assert bare["outputs"] == ["features"]
    for run, out, flags, words in [
        ("moco", "x.safetensors", ("--labeled", patterns), "--labeled needs --format onnx"),
        ("probe", "x.onnx", ("--labeled", patterns), "has a classifier instead"),
        ("probe", "x.onnx", ("--mirror",), "identity run"),
        ("moco", "x.onnx", ("--use-pred",), "prediction head"),
        ("moco", "x.onnx", ("--top-k", 3, "--probabilities=false"), "--top-k is for a vote"),
        ("moco", "x.onnx", ("--labeled", "nowhere"), "does not exist"),
        ("moco", "x.onnx", ("--device", "tpu"), "--device"),
    ]:
        assert words in last_words(tacit, "export", "--load", runs / run, "--out", out, *flags)
        assert not (tacit.folder / out).exists()
