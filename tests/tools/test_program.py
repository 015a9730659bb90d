"""The program as its users meet it: flags, messages, exit codes, files and ranks."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from runs import column, latest
from safetensors.numpy import load_file

FORMAT_1 = Path(__file__).parents[1] / "run/format-1"


def test_a_run_reports_and_leaves_its_files(tacit, stripes):
    done = tacit.run(*tacit.tiny(stripes, "run", "--epochs", 2, "--json"))
    result = json.loads(done.stdout)
    assert result["step"] == 8 and result["images_per_s"] > 0
    assert result["checkpoint"] == "run/latest.safetensors"
    assert result["loss"] == pytest.approx(column(tacit, "run", "loss")[-1])
    assert column(tacit, "run", "step") == list(range(1, 9))
    for words in ("queue 40", "image size 16x16", "loss", "wd", "acc", "img/s", "left", "data wait"):
        assert words in done.stderr
    assert f"untrained: {result['knn_top1_untrained']:.2f}%" in done.stderr
    assert f"trained: {result['knn_top1']:.2f}%" in done.stderr

    # config.json is itself a config, and a finished run is left as it is.
    tacit.run("moco", "--config", "run/config.json", "--logdir", "again")
    assert latest(tacit, "again") == latest(tacit, "run")
    assert tacit.json(*tacit.tiny(stripes, "run", "--epochs", 2))["loss"] == result["loss"]


def test_training_learns(tacit, stripes):
    recipe = ("--recipe", "cifar10", "--lr", 0.02, "--epochs", 250, "--precision", "fp32", "--threads", 1)
    result = tacit.json("moco", *recipe, *tacit.TINY, "--data", stripes, "--logdir", "run")
    assert result["knn_top1"] > result["knn_top1_untrained"] + 15
    assert np.mean(column(tacit, "run", "loss")[-30:]) < np.log(1 + 40) - 0.2  # Below chance.


def test_the_default_folder_follows_the_settings(tacit, stripes):
    def folder(*more):
        return tacit.json("moco", *tacit.TINY, "--data", stripes, "--max-steps", 1, "--no-score", *more)["checkpoint"]

    assert folder().startswith("runs/moco-")
    assert folder() == folder("--threads", 1) != folder("--seed", 1)
    assert folder("--init", folder()) != folder()


def test_a_recipe_flag_overrides_the_configs(tacit):
    for config, flags, recipe in (("recipe: fashion", ["--v2"], "v2"), ("v2: true", ["--recipe", "v1"], "v1")):
        (tacit.folder / "c.yaml").write_text(config)
        done = tacit.run("moco", "--fake", *tacit.TINY, "--max-steps", 1, "--config", "c.yaml", *flags)
        assert f"moco    {recipe}," in done.stderr


def test_an_unlabelled_val_is_refused(tacit, stripes):
    assert "--val is for scoring" in tacit.refusal(*tacit.tiny(stripes, "run", "--val", stripes / "val/flat"))


def test_fake_input_saves_nothing(tacit):
    result = tacit.json("moco", "--fake", "--threads", 1, *tacit.TINY, "--epochs", 1)
    assert (result["step"], result["checkpoint"]) == (100, None)
    assert not list(tacit.folder.iterdir())


@pytest.mark.parametrize(("groups", "ranks"), [(4, 2), (2, 4)])
def test_mpi_ranks_give_the_result_of_one(tacit, stripes, groups, ranks):
    flags = ("--device", "reference", "--bn-groups", groups, "--max-steps", 5)
    one = tacit.json(*tacit.tiny(stripes, "one", *flags))
    tacit.run(*tacit.tiny(stripes, "many", *flags, "--max-steps", 2))  # Resumed on another number of ranks.
    many = tacit.json(*tacit.tiny(stripes, "many", *flags), ranks=ranks)
    assert many["knn_top1"] == one["knn_top1"]
    assert many["loss"] == pytest.approx(one["loss"], rel=1e-9)
    expected, actual = (load_file(tacit.folder / run / "latest.safetensors") for run in ("one", "many"))
    for name, value in expected.items():
        assert np.linalg.norm(actual[name] - value) <= 1e-9 * np.linalg.norm(value) + 1e-14, name


def test_a_diverged_run_stops_and_saves_nothing(tacit, stripes):
    assert "not finite at step" in tacit.run(*tacit.tiny(stripes, "run", "--lr", 1e9), status=1).stderr
    assert not list((tacit.folder / "run").glob("*.safetensors"))
    assert "holds a run with --lr 1000000000" in tacit.refusal(*tacit.tiny(stripes, "run"))


def test_another_run_is_never_overwritten(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 1))
    before = {path: path.read_bytes() for path in (tacit.folder / "run").iterdir()}
    assert "--arch resnet18, and this one has --arch resnet34" in tacit.refusal(
        *tacit.tiny(stripes, "run", "--arch", "resnet34")
    )
    assert "other --data" in tacit.refusal(*tacit.tiny(stripes / "val", "run"))
    assert {path: path.read_bytes() for path in (tacit.folder / "run").iterdir()} == before

    for name in ("config.json", "metrics.csv"):
        (tacit.folder / f"has-{name}").mkdir()
        (tacit.folder / f"has-{name}" / name).write_text('{"somebody": "else"}')
        assert f"a {name} that this command did not write" in tacit.refusal(*tacit.tiny(stripes, f"has-{name}"))


def test_init_starts_both_encoders_from_a_run(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "first", "--max-steps", 3))
    tacit.run(*tacit.tiny(stripes, "second", "--init", "first", "--seed", 1, "--lr", 0, "--max-steps", 1))
    first, second = (load_file(tacit.folder / run / "latest.safetensors") for run in ("first", "second"))
    for name in ("encoder.layer2.0.conv1.weight", "encoder.fc.2.bias"):
        assert np.array_equal(second[name], first[name]) and np.array_equal(second["key_" + name], first[name])
    assert "did not start from the weights" in tacit.refusal(*tacit.tiny(stripes, "first", "--init", "second"))
    resumed = tacit.run(*tacit.tiny(stripes, "second", "--init", "first", "--seed", 1, "--lr", 0, "--max-steps", 2))
    assert "resumed at step 1" in resumed.stderr
    assert "has no encoder." in tacit.refusal(*tacit.tiny(stripes, "third", "--init", "first", "--width", 0.125))


@pytest.mark.parametrize(
    ("flags", "ranks", "words"),
    [
        (("--data", "nowhere"), 1, "nowhere"),
        (("--data", "empty"), 1, "empty"),
        (("--data", "empty"), 2, "empty"),
        (("--batch", 16), 3, "--batch 16 cannot be split evenly over 3 ranks. Use --batch 15"),
        (("--batch", 80, "--queue", 100), 1, "--batch 80 is larger than the data"),
        (("--batch", 48), 1, "--queue holds only 40"),
        (("--batch", 32, "--symmetric"), 1, "64 keys a step with --symmetric"),
        (("--batch", 0), 1, "--batch"),
        (("--bn-groups", 3), 1, "--bn-groups 3 does not divide"),
        (("--device", "cuda:99"), 1, "--device"),
        (("--device", "cuda:99"), 2, "--device"),
        (("--device", "tpu"), 1, "--device"),
        (("--precision", "fp16"), 1, "--precision fp16 is not available on cpu"),
        (("--arch", "vit"), 1, "--arch vit"),
        (("--image-size", "12by12"), 1, "--image-size"),
        (("--recipe", "cifar10"), 1, "two recipes"),
        (("--config", "none.yaml"), 1, "none.yaml"),
        (("--init", "empty"), 1, "--init: empty holds no checkpoint"),
        (("--bacth", 16), 2, "--bacth"),
        (("--fake", "--batch", 1 << 22, "--queue", 1 << 22, "--image-size", 64), 1, "would fit"),
    ],
)
def test_bad_input_gets_one_message_and_no_run(tacit, stripes, flags, ranks, words):
    (tacit.folder / "empty").mkdir()
    assert words in tacit.refusal(*tacit.tiny(stripes, "run", *flags), ranks=ranks)
    assert not (tacit.folder / "run").exists()


def test_an_unreadable_image_is_named_once_and_shifts_no_row(tacit, stripes):
    data = shutil.copytree(stripes, tacit.folder / "data")
    (data / "train/flat/3.jpg").write_bytes((data / "train/flat/3.jpg").read_bytes()[:300])
    (data / "train/flat/2.png").rename(data / 'train/flat/2,"b".png')
    assert tacit.run(*tacit.tiny(data, "run", "--epochs", 3)).stderr.count("flat/3.jpg") == 1

    own_log = ("embed", "--load", "run", "--data", data, "--out", "run/metrics.npy")
    assert "run/metrics.csv exists, and this command did not write it" in tacit.refusal(*own_log)

    def embed(source, **options):
        flags = ("--device", "cpu", "--precision", "fp32", "--batch", 10)
        messages = tacit.run("embed", "--load", "run", "--data", source, "--out", "f.npy", *flags, **options).stderr
        with open(tacit.folder / "f.csv", newline="") as file:
            names = [os.path.relpath(tacit.folder / row["path"], source) for row in csv.DictReader(file)]
        return dict(zip(names, np.load(tacit.folder / "f.npy"), strict=True)), messages

    (clean, _), (holed, messages) = embed(stripes), embed(data, ranks=3)
    assert "flat/3.jpg" in messages and "left out: 1" in messages
    holed["train/flat/2.png"] = holed.pop('train/flat/2,"b".png')
    assert clean.keys() - holed.keys() == {"train/flat/3.jpg"}
    for name, row in holed.items():
        np.testing.assert_allclose(row, clean[name], rtol=1e-4, atol=1e-5)


def test_bench_prints_the_peers_keys(tacit):
    keys = {"workload", "device", "precision", "compile", "batch", "torch", "images_per_s"}
    for workload in ("infonce", "moco-r18-32"):
        result = tacit.json("bench", workload, "--batch", 4, "--steps", 1)
        assert result.keys() == keys | {"peak_rss_mib", "peak_gpu_mib"}
        assert (result["workload"], result["batch"]) == (workload, 4)


def test_plan_counts_resnet50s_arithmetic(tacit):
    plan = json.loads(tacit.run("plan", "moco-r50-224", "--batch", 2).stdout)
    assert plan["ops"]["Conv"]["nodes"] == 2 * 53
    assert plan["ops"]["Conv"]["flops"] / 2 / 2 / 2 == pytest.approx(4.087e9, rel=1e-3)  # The published multiply-adds.


def test_selftest_passes(tacit):
    result = tacit.json("selftest", "--device", "cpu", "--quick")
    assert result["failed"] == 0 and result["passed"] > 50


def test_selftest_names_each_case_and_takes_a_filter(tacit):
    flags = ("--device", "cpu", "--precision", "fp32", "--filter", "queue push", "--no-reuse")
    lines = tacit.run("selftest", *flags).stderr.splitlines()
    assert lines[1] == "queue push 3 rows at 2 of 10, fp32" and lines[-1] == "4 passed, 0 failed"
    assert "in the name of no case" in tacit.run("selftest", "--filter", "nothing", status=2).stderr


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_selftest_checks_a_workloads_convolutions_and_lists_their_algorithms(tacit, precision):
    flags = ("selftest", "--device", "cpu", "--convolutions", "moco-r18-32", "--precision", precision)
    messages = tacit.run(*flags, "--batch", 6).stderr
    assert f"6x32x32x3 to 64, 3x3/1, {precision}" in messages and "\nweight-gradient: " in messages
    assert messages.endswith("33 passed, 0 failed\n")
    assert "must be even" in tacit.run(*flags, "--batch", 3, status=2).stderr


def test_the_program_sets_nccls_variables_only_where_nobody_has(tacit):
    """They show in the environment of the mpirun that --ranks starts."""
    (tacit.folder / "mpirun").write_text('#!/bin/sh\necho "$NCCL_GRAPH_REGISTER,$NCCL_NVLS_ENABLE"\n')
    (tacit.folder / "mpirun").chmod(0o755)
    (tacit.folder / "nccl.conf").write_text("NCCL_NVLS_ENABLE=2\n")
    for env, expected in [({}, "0,0"), ({"NCCL_GRAPH_REGISTER": "1", "NCCL_CONF_FILE": "nccl.conf"}, "1,")]:
        tacit.env = {"PATH": str(tacit.folder), **env}
        assert tacit.run("bench", "infonce", "--ranks", 2).stdout.strip() == expected


def test_a_run_folder_of_format_1_resumes(tacit):
    """format-1 holds two steps on these images."""
    (tacit.folder / "ramps").mkdir()
    header = np.array([0x803, 12, 8, 8], ">u4").tobytes()
    pixels = (np.arange(12 * 64) ** 2 % 251).astype(np.uint8)
    (tacit.folder / "ramps/train-images-idx3-ubyte").write_bytes(header + pixels.tobytes())
    shutil.copytree(FORMAT_1, tacit.folder / "run")
    done = tacit.run("moco", "--config", "run/config.json", "--logdir", "run", "--max-steps", 3)
    assert "resumed at step 2" in done.stderr
    assert column(tacit, "run", "loss")[2] == pytest.approx(5.83993, rel=1e-3)  # As the unbroken run went on.


@pytest.mark.skipif("TACIT_DATA" not in os.environ, reason="needs TACIT_DATA")
def test_two_ranks_train_resnet50_on_photos_with_the_losses_of_one(tacit):
    photos = Path(os.environ["TACIT_DATA"]) / "photos"
    flags = ("--v2", "--device", "cpu", "--precision", "fp32", "--batch", 4, "--max-steps", 2, "--no-score")
    for ranks in (1, 2):
        done = tacit.run("moco", "--data", photos, "--logdir", ranks, *flags, ranks=ranks)
        assert "resnet50" in done.stderr and "224x224" in done.stderr
    assert column(tacit, "2", "loss") == pytest.approx(column(tacit, "1", "loss"), rel=1e-3)
