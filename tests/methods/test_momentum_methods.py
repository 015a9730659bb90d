"""`tacit byol`, `mocov3` and `dino` as a user runs them, and the commands that read their runs."""

import json
import math

import numpy as np
import onnxruntime
import pytest
from conftest import CPU
from runs import column, latest
from safetensors.numpy import load_file

METHODS = ["byol", "mocov3", "dino"]
RESNET = ("--arch", "resnet18", "--width", 0.125, "--image-size", 16, "--batch", 24, "--head-width", 64)
VIT = ("--arch", "vit_tiny_patch4", "--arch-options", "dim=16,heads=2,depth=2", *RESNET[4:])
BRIEF = ("--max-steps", 1, "--no-score")


def command(method, stripes, logdir, *more, model=RESNET):
    return (method, "--data", stripes, "--logdir", logdir, *model, *CPU, *more)


def config(tacit, run):
    return json.loads((tacit.folder / run / "config.json").read_text())


def tensors(tacit, run):
    return load_file(tacit.folder / run / "latest.safetensors")


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_and_every_command_reads_its_run(tacit, stripes, method):
    result = tacit.json(*command(method, stripes, "run", "--epochs", 60))
    assert result["verdict"] == "learning" and result["knn_top1"] >= result["knn_top1_untrained"] + 10
    assert tacit.json("eval", "--load", "run", *CPU)["knn_top1"] == result["knn_top1"]
    assert tacit.json("predict", "--load", "run", "--data", stripes / "val")["rows"] == 21
    assert tacit.json("report", "run")["verdict"] == "learning"
    for features, width in (("trunk", 64), ("head", 256)):
        tacit.run("embed", "--load", "run", "--data", stripes, "--features", features, "--out", "f.npy")
        assert np.load(tacit.folder / "f.npy").shape == (93, width)
    tacit.run("export", "--load", "run", "--out", "run.onnx")
    assert onnxruntime.InferenceSession(tacit.folder / "run.onnx").get_outputs()[0].name == "features"


@pytest.mark.parametrize("model", [RESNET, VIT], ids=["resnet", "vit"])
@pytest.mark.parametrize("method", METHODS)
def test_a_stopped_run_resumes_to_the_same_bytes(tacit, stripes, method, model):
    """It stops inside the first size of its views, and where the second gives way to the third."""
    flags = ("--steps", 6, "--view-sizes", "8,12,16", "--no-score")
    tacit.run(*command(method, stripes, "whole", *flags, model=model))
    for more in (("--max-steps", 1), ("--max-steps", 4), ()):
        tacit.run(*command(method, stripes, "broken", *flags, *more, model=model))
    assert latest(tacit, "whole") == latest(tacit, "broken")


@pytest.mark.parametrize(
    ("method", "model", "flags"),
    [("byol", RESNET, ()), ("mocov3", VIT, ()), ("dino", RESNET, ()), ("dino", VIT, ("--balance", "sinkhorn"))],
)
def test_two_ranks_give_the_losses_of_one(tacit, stripes, method, model, flags):
    flags = (*flags, "--steps", 3, "--view-sizes", "8,12", "--batch", 8, "--no-score", "--device", "reference")
    for ranks in (1, 2):
        tacit.run(*command(method, stripes, ranks, *flags, model=model), ranks=ranks)
    for metric in ("loss", "target_variety"):
        assert column(tacit, "2", metric) == pytest.approx(column(tacit, "1", metric), rel=1e-7)


def test_each_part_of_a_run_has_its_size_of_view(tacit, stripes):
    """At a rate of 0, a step's loss depends on its views alone."""
    flags = ("--steps", 4, "--lr", 0, "--no-score")
    tacit.run(*command("byol", stripes, "rising", *flags, "--view-sizes", "8,16"))
    for side in (8, 16):
        tacit.run(*command("byol", stripes, side, *flags, "--image-size", side))
    small, large = column(tacit, "8", "loss"), column(tacit, "16", "loss")
    assert column(tacit, "rising", "loss") == [*small[:2], *large[2:]] and small != large


def test_dino_delivers_its_teacher(tacit, stripes):
    """A teacher with a momentum of 1 stays as it began, while its student moves."""
    still = ("--teacher-momentum", 1, "--steps", 5, "--no-score")
    tacit.run(*command("dino", stripes, "start", *still, "--lr", 0, model=VIT))
    tacit.run(*command("dino", stripes, "run", *still, model=VIT))
    start, run = tensors(tacit, "start"), tensors(tacit, "run")
    name = "blocks.0.attn.qkv.weight"
    assert not np.array_equal(run[f"student.{name}"], start[f"student.{name}"])
    tacit.run("export", "--load", "run", "--out", "trunk.safetensors")
    np.testing.assert_array_equal(load_file(tacit.folder / "trunk.safetensors")[name], start[f"student.{name}"])

    # From a start, both networks begin as its teacher.
    tacit.run(*command("dino", stripes, "next", "--init", "run", "--seed", 1, "--lr", 0, *BRIEF, model=VIT))
    for network in ("student", "encoder"):
        np.testing.assert_array_equal(tensors(tacit, "next")[f"{network}.{name}"], run[f"encoder.{name}"])


def test_dino_holds_its_prototypes_at_first(tacit, stripes):
    def after(steps, *more):
        tacit.run(*command("dino", stripes, steps, "--steps", 300, "--max-steps", steps, "--no-score", *more))
        return tensors(tacit, str(steps))

    first, third, fourth = after(1), after(3), after(4)
    moved = [
        not np.array_equal(first[f"student.dino_head.{name}"], later[f"student.dino_head.{name}"])
        for name, later in (("fc1.weight", third), ("prototypes", third), ("prototypes", fourth))
    ]
    assert moved == [True, False, True]


def test_moco_v3_keeps_a_vits_patches_and_sine_positions(tacit, stripes):
    flags = ("--image-size", "12x20", "--steps", 3, "--no-score")
    tacit.run(*command("mocov3", stripes, "start", *flags, "--lr", 0, model=VIT))
    tacit.run(*command("mocov3", stripes, "run", *flags, model=VIT))
    start, run = tensors(tacit, "start"), tensors(tacit, "run")
    still = {name for name in run if name.startswith("encoder.") and np.array_equal(run[name], start[name])}
    assert still == {f"encoder.{name}" for name in ("pos_embed", "patch_embed.proj.weight", "patch_embed.proj.bias")}
    row, place = (np.outer(axis, 1e-4 ** (np.arange(4) / 4)) for axis in np.indices((3, 5)))
    waves = np.hstack([np.sin(row), np.cos(row), np.sin(place), np.cos(place)])
    np.testing.assert_allclose(run["encoder.pos_embed"][0], np.vstack([np.zeros(16), waves]), atol=1e-6)


PUBLISHED = [
    ("byol", "resnet18", {"optimizer": "lars", "lr": 0.45, "weight-decay": 1e-6, "head-width": 4096, "min-crop": 0.08}),
    ("mocov3", "resnet18", {"optimizer": "lars", "lr": 0.6, "temperature": 1, "min-crop": 0.2}),
    ("mocov3", "vit_tiny_patch4", {"lr": 1.5e-4, "weight-decay": 0.1, "temperature": 0.2, "epochs": 300}),
    ("dino", "resnet18", {"optimizer": "sgd", "lr": 0.03, "weight-decay": 1e-4, "min-crop": 0.14, "clip-norm": 3}),
    ("dino", "vit_tiny_patch4", {"lr": 5e-4, "weight-decay": 0.04, "final-weight-decay": 0.4, "small-views": 8}),
]


@pytest.mark.parametrize(("method", "arch", "expected"), PUBLISHED)
def test_the_recipes_for_imagenet(tacit, stripes, method, arch, expected):
    model = ("--recipe", "imagenet", "--arch", arch, "--width", 0.0625, "--image-size", 16, "--batch", 8)
    tacit.run(*command(method, stripes, "run", *BRIEF, model=model))
    chosen = config(tacit, "run")
    assert {key: chosen[key] for key in expected} == pytest.approx(expected | {"lr": expected["lr"] * 8 / 256})


@pytest.mark.parametrize("method", METHODS)
def test_the_defaults_follow_the_data_and_the_start(tacit, stripes, trunk, method):
    tacit.run(*command(method, stripes, "small", *BRIEF, "--width", 0.0625, model=()))
    chosen = config(tacit, "small")
    assert (chosen["recipe"], chosen["batch"], chosen["teacher-momentum"]) == ("cifar10", 16, 0.9)
    tacit.run(*command(method, stripes, "long", *BRIEF, "--epochs", 100_000))
    assert config(tacit, "long")["teacher-momentum"] == (0.996 if method == "dino" else 0.99)

    tacit.run(*command(method, stripes, "gentle", "--init", trunk, "--steps", 3, model=()))
    assert config(tacit, "gentle")["adapt"] == "gentle"
    start, adapted = load_file(trunk), tensors(tacit, "gentle")
    changed = {name.split(".")[0] for name in start if not np.array_equal(start[name], adapted[f"encoder.{name}"])}
    assert changed == {"layer4"}


def test_the_verdict_knows_a_teacher_that_favours_no_prototype(tacit, stripes):
    done = tacit.run(*command("dino", stripes, "run", "--teacher-temperature", 1, "--steps", 320, "--json", model=VIT))
    assert json.loads(done.stdout)["verdict"] == "collapsed" and "favours no prototype" in done.stderr
    assert column(tacit, "run", "loss")[-1] == pytest.approx(math.log(256), rel=0.02)


@pytest.mark.parametrize("method", ["byol", "mocov3"])
def test_the_verdict_knows_one_target_for_all(tacit, stripes, method):
    """A head of one hidden unit leaves the trunk's features varied, and the targets on a line."""
    flags = ("--head-width", 1, "--steps", 100, "--lr", 0, "--json")
    done = tacit.run(*command(method, stripes, "run", *flags))
    assert json.loads(done.stdout)["verdict"] == "collapsed" and "The targets have collapsed" in done.stderr
    assert tacit.json("report", "run")["verdict"] == "collapsed"


def test_two_images_a_step_are_no_collapse(tacit, stripes):
    """Batch norm gives them opposite targets, whatever the network has learnt."""
    result = tacit.json(*command("mocov3", stripes, "run", "--batch", 2, "--steps", 100, "--lr", 0, "--no-score"))
    assert max(column(tacit, "run", "target_variety")) < 1.01 and result["verdict"] != "collapsed"


def test_the_profile_is_of_the_last_size_of_view(tacit, stripes):
    """A ViT's step has more ops where it must resize its positions."""
    for run, more in (("plain", ()), ("profiled", ("--profile",))):
        tacit.run(*command("dino", stripes, run, "--steps", 6, "--view-sizes", "8,16", "--no-score", *more, model=VIT))
    assert latest(tacit, "plain") == latest(tacit, "profiled")
    tacit.run(*command("dino", stripes, "whole", "--steps", 3, "--no-score", "--profile", model=VIT))
    events = [json.loads((tacit.folder / run / "tacit-trace.json").read_text()) for run in ("profiled", "whole")]
    assert len({tuple(event["name"] for event in trace["traceEvents"]) for trace in events}) == 1


def test_dino_keeps_its_recipe_from_a_start_and_its_clipping_under_any_optimiser(tacit, stripes):
    tacit.run(*command("dino", stripes, "first", *BRIEF))
    tacit.run(*command("dino", stripes, "next", "--init", "first", *BRIEF))
    tacit.run(*command("dino", stripes, "sgd", "--optimizer", "sgd", *BRIEF))
    first, following, sgd = (config(tacit, run) for run in ("first", "next", "sgd"))
    assert all(following[key] == first[key] for key in ("optimizer", "lr", "weight-decay")) and sgd["clip-norm"] == 3


def test_bad_settings_are_refused(tacit, stripes):
    for method, flags, message in [
        ("byol", ("--batch", 1), "--batch is 1"),
        ("dino", ("--drop-path", 0.1), "--drop-path is for Vision Transformers"),
        ("dino", ("--teacher-temperature", 0.001), "--teacher-temperature"),
        ("mocov3", ("--view-sizes", "8,32"), "--view-sizes has 32"),
        ("mocov3", ("--view-sizes", "8,small"), "--view-sizes"),
        ("byol", ("--view-sizes", 8, "--arch", "spherenet20"), "--view-sizes needs a network"),
        ("dino", ("--small-views", 2, "--arch", "spherenet20"), "--small-views needs a network"),
    ]:
        assert message in tacit.refusal(*command(method, stripes, "run", *flags))
    assert not (tacit.folder / "run").exists()
