"""`tacit distill` as a user runs it, and the commands that read its runs."""

import contextlib
import json
import shutil

import numpy as np
import pytest
from conftest import BUILD, CPU, Tacit
from mock_hub import MockHub
from runs import column, latest, rows_of
from safetensors.numpy import load_file, save_file

TINY = ("--arch", "resnet18", "--width", 0.125, "--image-size", 16, "--batch", 12)
MODES = {
    "stored": ("--teaching", "stored", "--teacher-images", 50),
    "live": ("--teaching", "live", "--teacher-size", 24),
    "patches": ("--targets", "patches"),
}


@pytest.fixture(scope="module")
def vit(tmp_path_factory, stripes):
    """The run folder of a very small Vision Transformer."""
    tacit = Tacit(tmp_path_factory.mktemp("vit"))
    model = ("--arch", "vit_tiny_patch8", "--arch-options", "dim=24,depth=2,heads=3", "--image-size", 32)
    tacit.run("finetune", "--data", stripes, *model, "--steps", 5, "--no-score", "--logdir", "run", *CPU)
    return tacit.folder / "run"


@pytest.fixture
def other(tacit, trunk):
    """Weights that differ from the trunk's."""
    tensors = load_file(trunk)
    save_file(tensors | {"conv1.weight": -tensors["conv1.weight"]}, tacit.folder / "other.safetensors")
    return tacit.folder / "other.safetensors"


def distill(data, teacher, logdir, *more):
    return ("distill", "--data", data, *("--teacher", teacher) * bool(teacher), "--logdir", logdir, *TINY, *CPU, *more)


def config(tacit, run):
    return json.loads((tacit.folder / run / "config.json").read_text())


def centred(features):
    features = features - features.mean(0)
    return features / np.linalg.norm(features, axis=1, keepdims=True)


@pytest.mark.parametrize("mode", ["stored", "live"])
def test_the_student_learns_the_teachers_features(tacit, stripes, trunk, mode):
    result = tacit.json(*distill(stripes, trunk, "run", *MODES[mode], "--steps", 150))
    assert result["verdict"] == "learning" and result["knn_top1"] >= result["knn_top1_untrained"] + 10
    unseen = ("--data", stripes / "val", *CPU)
    tacit.run("embed", "--load", "run", "--features", "head", "--out", "student.npy", *unseen)
    size = config(tacit, "run")["teacher-size"]
    tacit.run("embed", "--load", trunk, "--image-size", size, "--out", "teacher.npy", *unseen)
    student, teacher = (centred(np.load(tacit.folder / f"{name}.npy")) for name in ("student", "teacher"))
    assert (student * teacher).sum(1).mean() > 0.6

    assert tacit.json("eval", "--load", "run", *CPU)["knn_top1"] == result["knn_top1"]
    assert tacit.json("predict", "--load", "run", *unseen)["rows"] == 21
    assert tacit.json("report", "run", *CPU)["verdict"] == "learning"


def test_stored_features_are_embeds_and_leave_out_an_unreadable_image(tacit, stripes, vit):
    shutil.copytree(stripes / "train", tacit.folder / "data")
    (tacit.folder / "data/flat/0.png").write_bytes(b"not a picture")
    flags = ("--teaching", "stored", "--teacher-size", 24, "--epochs", 2, "--no-score")
    assert "skipping data/flat/0.png" in tacit.run(*distill("data", vit, "run", *flags), ranks=2).stderr
    tacit.run(
        "embed", "--load", vit, "--data", "data", "--image-size", 24, "--framing", "whole", "--out", "f.npy", *CPU
    )
    kept = load_file(tacit.folder / "run/teacher.safetensors")
    assert kept["images"].tolist() == list(range(72)) and len(rows_of(tacit.folder / "f.csv")) == 71
    np.testing.assert_allclose(kept["features"][1:], np.load(tacit.folder / "f.npy"), atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_a_stopped_run_resumes_to_the_same_bytes_without_its_teacher(tacit, stripes, vit, mode):
    shutil.copytree(vit, tacit.folder / "teacher")
    flags = (*MODES[mode], "--epochs", 2, "--no-score")
    tacit.run(*distill(stripes, "teacher", "whole", *flags))
    tacit.run(*distill(stripes, "teacher", "broken", *flags, "--max-steps", 2))
    (tacit.folder / "broken/teacher.safetensors").write_bytes(b"damaged")
    assert "made again" in tacit.run(*distill(stripes, "teacher", "broken", *flags, "--max-steps", 3)).stderr
    shutil.rmtree(tacit.folder / "teacher")
    tacit.run(*distill(stripes, "teacher", "broken", *flags, "--max-steps", 5))
    tacit.run(*distill(stripes, None, "broken", *flags))
    assert latest(tacit, "whole") == latest(tacit, "broken")
    assert config(tacit, "whole") == config(tacit, "broken")


def test_the_teachers_work_outlasts_a_launch_that_ends_before_it_is_kept(tacit, stripes, vit):
    command = distill(stripes, vit, "run", *MODES["stored"], "--steps", 4, "--no-score")
    tacit.run(*command, "--max-steps", 1)
    kept, parts = tacit.folder / "run/teacher.safetensors", tacit.folder / "run/teacher.tacit-partial"
    features = load_file(kept)["features"]
    kept.unlink()
    (kept / "in the way").mkdir(parents=True)
    tacit.run(*command, status=1)
    shutil.rmtree(kept)
    (part,) = parts.iterdir()
    marked = load_file(part)
    save_file(marked | {"features": 2 * marked["features"]}, part)
    tacit.run(*command, ranks=2)
    assert np.array_equal(load_file(kept)["features"], 2 * features) and not parts.exists()


def test_a_run_resumes_without_the_hub_and_its_cache(tacit, stripes, trunk):
    with contextlib.closing(MockHub()) as hub:
        tacit.env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tacit.folder / "cache"), "HF_HUB_OFFLINE": "0"}
        commit = hub.publish("acme/stripes", {"config.json": b"{}", "model.safetensors": trunk.read_bytes()})
        command = ("distill", "--data", stripes, "--teacher", "hf:acme/stripes", *TINY, *CPU, "--steps", 4)
        run = tacit.folder / tacit.json(*command, "--max-steps", 2)["checkpoint"]
        shutil.rmtree(tacit.folder / "cache")
        tacit.env["HF_HUB_OFFLINE"] = "1"
        assert "resumed at step 2" in tacit.run(*command).stderr
    assert config(tacit, run.parent)["teacher"] == f"hf:acme/stripes@{commit}"


def test_another_teacher_is_refused(tacit, stripes, trunk, other):
    shutil.copy(trunk, tacit.folder / "teacher.safetensors")
    command = distill(stripes, "teacher.safetensors", "run", "--steps", 4, "--no-score")
    tacit.run(*command, "--max-steps", 1)
    before = latest(tacit, "run")
    shutil.copy(other, tacit.folder / "teacher.safetensors")
    assert "learns from another teacher" in tacit.run(*command, status=2).stderr
    copy = ("distill", "--config", "run/config.json", "--logdir", "copy")
    assert "teacher-digest is another" in tacit.run(*copy, status=2).stderr
    (tacit.folder / "run/teacher.safetensors").unlink()
    assert "learns from another teacher" in tacit.run(*command, status=2).stderr
    assert "--teacher is missing" in tacit.refusal(*distill(stripes, None, "run"))
    assert latest(tacit, "run") == before


@pytest.mark.parametrize("mode", MODES)
def test_two_ranks_give_the_losses_of_one(tacit, stripes, vit, mode):
    flags = (*MODES[mode], "--steps", 3, "--no-score", "--device", "reference", "--image-size", 8)
    for ranks in (1, 2):
        tacit.run(*distill(stripes / "val", vit, ranks, *flags), ranks=ranks)
    assert column(tacit, "2", "loss") == pytest.approx(column(tacit, "1", "loss"), rel=1e-7)


@pytest.mark.skipif(not (BUILD / "emulated").exists(), reason="built without CUDA")
@pytest.mark.parametrize("mode", ["stored", "live"])
def test_the_emulated_gpu_gives_the_cpus_losses(tacit, stripes, vit, mode):
    """The two render a few pixels one level apart."""
    tacit.env = {"TACIT_MODULE_PATH": str(BUILD / "emulated")}
    flags = (*MODES[mode], "--steps", 3, "--lr", 0, "--no-score", "--image-size", 8, "--width", 0.0625)
    for device in ("cpu", "cuda"):
        tacit.run(*distill(stripes / "val", vit, device, *flags, "--device", device))
    assert column(tacit, "cuda", "loss") == pytest.approx(column(tacit, "cpu", "loss"), rel=2e-2)


def test_the_budget_chooses_the_plan_once(tacit, stripes, trunk):
    """At this size the teacher costs far more than the student."""
    command = ("distill", "--data", stripes, "--teacher", trunk, "--teacher-size", 96, *TINY, "--no-score", *CPU)
    plans = {}
    for minutes in (0.001, 1):
        run = (tacit.folder / tacit.json(*command, "--minutes", minutes, "--max-steps", 1)["checkpoint"]).parent
        plans[minutes] = config(tacit, run)
    assert (plans[0.001]["teaching"], plans[1]["teaching"]) == ("stored", "live")
    assert 1 <= plans[0.001]["steps"] < plans[1]["steps"] and plans[0.001]["teacher-images"] == 72
    assert "resumed at step 1" in tacit.run(*command, "--minutes", 1, "--max-steps", 2).stderr
    assert config(tacit, run) == plans[1]
    assert "--minutes 1" in tacit.run(*command, "--minutes", 5, "--logdir", run, status=2).stderr


def test_a_pretrained_student_is_adapted_gently_and_resumes_without_its_start(tacit, stripes, trunk, vit):
    command = ("distill", "--data", stripes, "--teacher", vit, "--image-size", 16, "--steps", 4, "--no-score", *CPU)
    tacit.run(*command, "--init", trunk, "--logdir", "whole")
    tacit.run(*command, "--init", trunk, "--logdir", "broken", "--max-steps", 2)
    tacit.run(*command, "--logdir", "broken")
    assert latest(tacit, "whole") == latest(tacit, "broken") and config(tacit, "whole")["adapt"] == "gentle"
    start, end = load_file(trunk), load_file(tacit.folder / "whole/latest.safetensors")
    assert np.array_equal(start["conv1.weight"], end["encoder.conv1.weight"])
    assert not np.array_equal(start["layer4.1.conv2.weight"], end["encoder.layer4.1.conv2.weight"])


@pytest.mark.parametrize("arch", ["wide_resnet10w1", "vit_tiny_patch8", "spherenet20"])
def test_any_trunk_is_a_student(tacit, stripes, vit, arch):
    student = ("--arch", arch, "--width", 0.34 if "vit" in arch else 0.125, "--steps", 2, "--no-score")
    targets = "features" if arch == "spherenet20" else "patches"
    assert np.isfinite(tacit.json(*distill(stripes, vit, "run", *student, "--targets", targets))["loss"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--minutes", 1, "--epochs", 1), "both set the length"),
        (("--batch", 1), "--batch is 1"),
        (("--batch", 100), "larger than the data"),
        (("--teacher-size", 4), "less than the teacher's patches"),
        (("--teaching", "live", "--teacher-images", 20), "--teacher-images is for --teaching stored"),
        (("--teaching", "stored", "--targets", "patches"), "--teaching live"),
        (("--arch", "spherenet20", "--targets", "patches"), "ends in a map"),
        (("--teacher", "absent"), "--teacher: "),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tacit, stripes, vit, flags, words):
    assert words in tacit.refusal(*distill(stripes, vit, "run", *flags))
    assert not (tacit.folder / "run").exists()


def test_a_teacher_in_the_run_folder_is_not_overwritten(tacit, stripes, trunk):
    (tacit.folder / "run").mkdir()
    teacher = shutil.copy(trunk, tacit.folder / "run/teacher.safetensors")
    command = ("distill", "--teacher", teacher, "--data", stripes, *TINY, "--steps", 1, "--logdir", "run", *CPU)
    assert "teacher.safetensors that this command did not write" in tacit.run(*command, status=2).stderr
    assert teacher.read_bytes() == trunk.read_bytes()


def test_a_strangers_folder_is_left_alone(tacit, stripes, vit):
    (tacit.folder / "run").mkdir()
    (tacit.folder / "run/metrics.csv").write_text("mine")
    assert "did not write" in tacit.refusal(*distill(stripes, vit, "run", "--steps", 1))
    assert not (tacit.folder / "run/teacher.safetensors").exists()
