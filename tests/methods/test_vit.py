"""Every command on a very small Vision Transformer, from scratch and from pretrained weights."""

import json
import re
import shutil

import numpy as np
import pytest
from conftest import CPU, Tacit
from kill_and_resume import kill_and_resume
from runs import column, latest, messages_until
from safetensors.numpy import load_file

DEPTH = 4
OPTIONS = f"dim=32,heads=2,depth={DEPTH},mlp-dim=48,layer-scale=0.5"
MODEL = ("--arch", "vit_tiny_patch4", "--arch-options", OPTIONS)
SMALL = (*MODEL, "--image-size", 16)
METHODS = {
    "finetune": ("finetune",),
    "moco": ("moco", "--v2"),
    "simclr": ("simclr",),
    "paws": ("paws", "--labels-per-class", 4),
    "identity": ("identity",),
    "train": ("train",),
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory, stripes):
    """A folder with a run of the default recipe, its result, and its trunk as another framework would hold it."""
    tacit = Tacit(tmp_path_factory.mktemp("vit"))
    (tacit.folder / "result.json").write_text(
        tacit.run("finetune", "--data", stripes, *SMALL, *CPU, "--logdir", "run", "--json").stdout
    )
    tacit.run("export", "--load", "run", "--out", "vit.safetensors")
    return tacit.folder


@pytest.fixture
def vit(scratch):
    return scratch / "vit.safetensors"


def from_weights(name, weights, data, *more):
    return (*METHODS[name], "--load" if name == "finetune" else "--init", weights, "--data", data, *CPU, *more)


def config(tacit, run):
    return json.loads((tacit.folder / run / "config.json").read_text())


def tensors(run, group="encoder."):
    saved = load_file(run / "latest.safetensors")
    return {name.removeprefix(group): w for name, w in saved.items() if name.startswith(group)}


def largest_moves(before, after):
    moves = {name: np.abs(after[name] - w).max() for name, w in before.items()}
    return {name: move for name, move in moves.items() if move > 0}


def is_matrix(name, w):
    return name.endswith(".weight") and w.ndim > 1


def test_the_defaults_learn_from_scratch(scratch):
    result = json.loads((scratch / "result.json").read_text())
    assert result["train_top1"] > 80 and result["top1"] > 70 and result["verdict"] == "learning"
    chosen = json.loads((scratch / "run/config.json").read_text())
    expected = {"optimizer": "adamw", "weight-decay": 0.05, "clip-norm": 1, "drop-path": 0.1, "layer-decay": 1}
    assert chosen.items() >= (expected | {"lr": 1e-3 / 4, "warmup-epochs": 10}).items()


@pytest.mark.parametrize("name", [name for name in METHODS if name != "finetune"])
def test_each_method_trains_one_from_scratch_by_adamw(tacit, vit, stripes, name):
    command = (*METHODS[name], "--data", stripes, *SMALL, *CPU, "--batch", 16, "--steps", 20, "--logdir", "run")
    said = tacit.run(*command).stderr
    assert "adamw at" in said and "batch norm" not in said.replace("-", " ")
    assert config(tacit, "run")["lr"] == 1e-3 / 4 and column(tacit, "run", "lr")[0] < 1e-3 / 8
    reached = {key for key, w in tensors(tacit.folder / "run", "second_moment.").items() if w.any()}
    assert reached >= load_file(vit).keys()


@pytest.mark.parametrize("name", METHODS)
def test_from_pretrained_weights_only_the_last_blocks_matrices_move_and_only_a_little(tacit, vit, stripes, name):
    tacit.run(*from_weights(name, vit, stripes, "--steps", 12, "--logdir", "run"))
    before = load_file(vit)
    moves = largest_moves(before, tensors(tacit.folder / "run"))
    assert moves.keys() == {key for key, w in before.items() if key.startswith("blocks.3") and is_matrix(key, w)}
    assert max(moves.values()) < 12 * 3e-5
    assert config(tacit, "run")["image-size"] == "16x16"  # The weights', and not the images'.


def test_a_few_labels_are_enough_for_the_default_classifier(tacit, scratch, vit, stripes):
    result = tacit.json(*from_weights("finetune", vit, stripes, "--labels-per-class", 4))
    assert result["step"] == 20 and result["top1"] > json.loads((scratch / "result.json").read_text())["top1"] - 10


def test_layer_decay_sets_each_blocks_step_and_weight_decay_reaches_only_matrices(tacit, vit, stripes):
    one_step = ("--adapt", "full", "--steps", 1, "--warmup-epochs", 0, "--lr", 0.01, "--drop-path", 0, "--no-score")
    for decay in 0, 3:
        more = ("--layer-decay", 0.5, "--weight-decay", decay, "--zero-init=false", "--logdir", decay)
        tacit.run(*from_weights("finetune", vit, stripes, *one_step, *more))
    before, plain, decayed = load_file(vit), tensors(tacit.folder / "0"), tensors(tacit.folder / "3")
    moves = largest_moves(before, plain)
    assert len(moves) == len(before)
    for name, move in moves.items():  # AdamW's first step is its rate.
        block = re.match(r"blocks\.(\d)", name)
        rate = 0.01 * 0.5 ** (DEPTH - int(block[1]) if block else 0 if name.startswith("norm") else DEPTH + 1)
        assert move == pytest.approx(rate, rel=1e-2), name
        shrinking = 3 * rate * before[name] if is_matrix(name, before[name]) else 0
        np.testing.assert_allclose(plain[name] - decayed[name], shrinking, atol=1e-7, err_msg=name)


def test_a_resnet_takes_layer_decay_and_adamw_and_records_them_only_if_given(tacit, trunk, stripes):
    one_step = ("--adapt", "full", "--steps", 1, "--warmup-epochs", 0, "--lr", 0.5, "--zero-init=false", "--no-score")
    runs = {"plain": (), "decayed": ("--layer-decay", 0.5), "adamw": ("--optimizer", "adamw", "--weight-decay", 0)}
    for run, flags in runs.items():
        tacit.run(*from_weights("finetune", trunk, stripes, *one_step, *flags, "--logdir", run))
    plain, decayed, adamw = (largest_moves(load_file(trunk), tensors(tacit.folder / run)) for run in runs)
    for stage, name in enumerate(["conv1.weight", *(f"layer{i}.1.conv1.weight" for i in range(1, 5))]):
        assert decayed[name] / plain[name] == pytest.approx(0.5 ** (5 - stage), rel=1e-2)
        assert adamw[name] == pytest.approx(0.5, rel=1e-2)
    assert not config(tacit, "plain").keys() & {"optimizer", "layer-decay", "clip-norm", "drop-path"}


def test_drop_path_follows_the_seed_and_neither_ranks_nor_saving_memory(tacit, stripes):
    def losses(run, *flags, rate=0.5, **options):
        command = ("finetune", "--data", stripes, *SMALL, *CPU, "--steps", 6, "--lr", 0.01, "--no-score")
        tacit.run(*command, "--drop-path", rate, *flags, "--logdir", run, **options)
        return column(tacit, run, "loss")

    expected = pytest.approx(losses("plain"), rel=1e-4)
    assert losses("ranks", ranks=2) == expected
    assert losses("thrifty", "--accumulate", 4, "--recompute") == expected
    assert losses("whole", rate=0) != expected


@pytest.mark.parametrize("name", ["finetune", "moco", "simclr", "paws", "identity"])
def test_a_stopped_run_resumes_to_the_same_bytes_and_is_the_same_on_two_ranks(tacit, vit, stripes, name):
    more = {"finetune": ["--adapt", "full"], "identity": ["--shard-classes"], "paws": ["--embedding-width", 16]}
    command = from_weights(name, vit, stripes, "--steps", 4, "--no-score", *more.get(name, []))
    tacit.run(*command, "--logdir", "whole")
    tacit.run(*command, "--logdir", "run", "--max-steps", 2)
    tacit.run(*(word for word in command if word not in ("--init", "--load", vit)), "--logdir", "run")
    assert latest(tacit, "run") == latest(tacit, "whole")
    tacit.run(*command, "--logdir", "two", ranks=2)
    assert column(tacit, "two", "loss") == pytest.approx(column(tacit, "whole", "loss"), rel=1e-4)


def test_a_killed_run_ends_with_the_same_bytes(tacit, stripes):
    command = tacit.command("finetune", "--data", stripes, *SMALL, *CPU, "--epochs", 100000, "--no-score")
    assert kill_and_resume(command, tacit.folder, kills=3)["differences"] == []


def test_default_sizes_are_whole_patches_and_batches_fit_in_memory(tacit, stripes):
    coarse = ("--arch", "vit_tiny_patch14", "--arch-options", "dim=16,heads=1,depth=1", "--steps", 1, "--no-score")
    said = tacit.run("paws", "--data", stripes, *coarse, *CPU, "--logdir", "run").stderr
    assert "image size 42x42" in said and "2 of 28x28" in said

    # As many tokens as DINOv2's have at 518 pixels, in many thin blocks.
    deep = ("--arch", "vit_tiny_patch1", "--arch-options", "dim=16,heads=1,depth=256,mlp-dim=1", "--image-size", 37)
    assert "batch 8," in messages_until(tacit, ("simclr", "--fake", *deep, *CPU, "--recompute"), "^simclr")[-1]


def test_the_commands_that_read_a_run_agree_with_it(tacit, scratch, vit, stripes):
    run, result = scratch / "run", json.loads((scratch / "result.json").read_text())
    assert tacit.json("eval", "--load", run, *CPU)["top1"] == pytest.approx(result["top1"])
    rows = tacit.run("predict", "--load", run, "--data", stripes / "val", *CPU).stdout.splitlines()[1:]
    right = [f"{row.split(',')[1]}/" in row.split(",")[0] for row in rows]
    assert 100 * np.mean(right) == pytest.approx(result["top1"], abs=0.01)

    query = shutil.copy(stripes / "val/flat/0.png", tacit.folder / "query.png")
    assert "flat/0.png,1" in tacit.run("search", "--load", vit, "--data", stripes / "val", query, *CPU).stdout
    tacit.run("report", run, "--out", "report.html", *CPU)
    assert "vit_tiny_patch4" in (tacit.folder / "report.html").read_text()
    for command in ("knn",), ("probe", "--fast"), ("probe", "--epochs", 20):
        scores = tacit.json(*command, "--load", vit, "--data", stripes, *CPU)
        assert scores["knn_top1" if command == ("knn",) else "top1"] > result["top1"] - 10, command


def test_the_profile_names_its_ops_and_divergence_is_reported(tacit):
    command = ("finetune", "--fake", *SMALL, *CPU, "--batch", 4, "--max-steps", 5)
    assert "attention" in tacit.run(*command, "--profile").stderr.lower()
    said = tacit.run(*command, "--lr", 1e9, "--warmup-epochs", 0, status=1).stderr
    assert "is not finite at step" in said and "lower --lr" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("finetune", *SMALL, "--lars"), "--lars is for SGD"),
        (("finetune", *SMALL, "--drop-path", 1), "--drop-path"),
        (("finetune", *SMALL, "--layer-decay", 1.5), "--layer-decay"),
        (("finetune", "--arch", "resnet18", "--drop-path", 0.1), "--drop-path is for Vision Transformers"),
        (("paws", *SMALL, "--nesterov"), "a ViT is trained by AdamW"),
    ],
)
def test_flags_that_do_not_suit_the_model_are_refused(tacit, stripes, arguments, message):
    assert message in tacit.refusal(*arguments, "--data", stripes, *CPU)
