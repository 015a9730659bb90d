"""Deep pixels and many bands, from the files to a trained model, its exports and its use from Python."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import tifffile
import timm
import torch
from band_sets import CLASSES, write_scene, write_scenes
from conftest import CPU
from PIL import Image
from runs import latest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import tacit as package

TINY = ("--arch", "resnet18", "--width", 0.125, *CPU)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), {"train": 32, "val": 20})


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, scenes):
    folder = tmp_path_factory.mktemp("classifier") / "run"
    flags = {"arch": "resnet18", "width": 0.125, "device": "cpu", "precision": "fp32", "threads": 1}
    result = package.train("finetune", data=scenes, epochs=30, score_epochs=0, logdir=folder, **flags)
    return folder, result.scores


def model_input(run):
    with safe_open(run / "latest.safetensors", "np") as file:
        return json.loads(file.metadata()["model"])["input"]


def features(tacit, weights, data, *flags):
    done = tacit.run("embed", "--load", weights, "--data", data, "--out", "f.npy", *CPU, *flags)
    return np.load(tacit.folder / "f.npy"), done.stderr


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def scenes_of(folder):
    return np.stack([tifffile.imread(path) for path in sorted(folder.glob("*/*.tif"), key=str)])


def test_the_bands_that_differ_are_learnt_and_the_first_three_stay_at_chance(tacit, scenes, classifier):
    run, scores = classifier
    assert scores["top1"] > 90
    blind = tacit.json("finetune", "--data", scenes, *TINY, "--epochs", 30, "--score-epochs", 0, "--bands", "1,2,3")
    assert blind["top1"] < 50

    recorded, levels = model_input(run), scenes_of(scenes / "train") / 4095
    assert (recorded["bands"], recorded["pixel_range"]) == ("1-13/13", "0:4095")
    np.testing.assert_allclose(recorded["mean"], levels.mean((0, 1, 2)), rtol=1e-3)
    np.testing.assert_allclose(recorded["std"], levels.std((0, 1, 2)), rtol=1e-3)


def test_one_new_image_is_scaled_as_the_training_images_were(tacit, scenes, classifier):
    run, file = classifier[0], scenes / "val/marsh/0.tif"
    among = tacit.json("predict", "--load", run, "--data", scenes / "val", "--probabilities", *CPU)["predictions"]
    (alone,) = tacit.json("predict", "--load", run, "--data", file, "--probabilities", *CPU)["predictions"]
    (expected,) = (row for row in among if row["path"] == str(file))
    assert alone["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)

    write_scene(tacit.folder / "dim.tif", tifffile.imread(file) // 4)
    bright, dim = (features(tacit, run, image)[0] for image in (file, "dim.tif"))
    assert cosines(bright, dim) < 0.99
    assert cosines(bright, features(tacit, run, "dim.tif", "--pixel-range", "0:1023.5")[0]) > 0.9999
    write_scene(tacit.folder / "other.tif", tifffile.imread(file).astype(np.float32) / 4095)
    assert "give --pixel-range" in features(tacit, run, "other.tif")[1]


@pytest.mark.parametrize(
    "sensor",
    [
        lambda grey: grey.astype(np.uint16) * 16,
        lambda grey: grey.astype(np.uint16) * 4,
        lambda grey: grey.astype(np.uint16) * 9,
        lambda grey: grey.astype(np.uint16) * 7 + 29000,
        lambda grey: grey.astype(np.int16) * 12 - 1000,
        lambda grey: grey.astype(np.float32) / 9 - 31,
    ],
)
def test_any_sensors_range_gives_the_features_of_eight_bits(tacit, stripes, trunk, sensor):
    for folder, convert in (("control", np.asarray), ("deep", sensor)):
        (tacit.folder / folder).mkdir()
        for i, path in enumerate(sorted(stripes.glob("val/*/*.png"))):
            grey = (np.asarray(Image.open(path).convert("L")) * 2.0 - 128).clip(0, 255).astype(np.uint8)
            tifffile.imwrite(tacit.folder / folder / f"{i}.tif", convert(grey))
    deep, messages = features(tacit, trunk, "deep")
    assert cosines(deep, features(tacit, trunk, "control")[0]).min() > 0.995
    assert "--pixel-range" in messages and "--pixel-range" in tacit.run("check", "deep").stderr


@pytest.mark.parametrize(("float_white", "printed"), [(1, "0:4095/0:1\n"), (4095, "0:4095\n")])
def test_floats_beside_integers_may_have_other_units(tacit, trunk, float_white, printed):
    counts = np.random.default_rng(0).integers(0, 4096, (16, 16), np.uint16)
    (tacit.folder / "both").mkdir()
    for name, samples in {"a": counts, "b": counts.astype(np.float32) / 4095 * float_white, "c": counts // 2}.items():
        tifffile.imwrite(tacit.folder / f"both/{name}.tif", samples)
    (a, b, dim), messages = features(tacit, trunk, "both")
    assert printed in messages and cosines(a, b) > 0.9999 > cosines(a, dim)
    np.testing.assert_array_equal(features(tacit, trunk, "both", "--pixel-range", printed.strip())[0], [a, b, dim])


def test_a_lone_query_is_scaled_as_the_images_that_it_is_compared_with(tacit, trunk):
    random = np.random.default_rng(0)
    texture = random.integers(0, 1000, (16, 16), np.uint16)
    for name, offset in (("cool", 20000), ("mild", 21000), ("warm", 22000)):
        for i in range(2):
            (tacit.folder / "known" / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(texture + np.uint16(offset + i)).save(tacit.folder / "known" / name / f"{i}.png")
    for name in ("cool", "warm"):
        query = shutil.copy(tacit.folder / f"known/{name}/0.png", tacit.folder / "query.png")
        found = tacit.run("search", "--load", trunk, "--data", "known", query, *CPU).stdout.splitlines()[1]
        assert found.endswith("1.000000") and f",known/{name}/" in found
        voted = tacit.json("predict", "--load", trunk, "--labeled", "known", "--data", query, "--top-k", 1, *CPU)
        assert voted["predictions"][0]["class"] == name


def test_a_network_of_pictures_sees_the_colours_that_a_file_declares_or_that_are_picked(tacit, stripes, trunk):
    rgb = np.asarray(Image.open(stripes / "val/slanted/0.png"))
    infrared = rgb[::-1, :, :1]
    tifffile.imwrite(tacit.folder / "nir.tif", np.dstack([rgb, infrared]), photometric="rgb", extrasamples=[0])
    write_scene(tacit.folder / "five.tif", np.dstack([infrared, rgb[..., ::-1], infrared]).astype(np.uint16) * 257)
    control = features(tacit, trunk, stripes / "val/slanted/0.png")[0]
    declared, messages = features(tacit, trunk, "nir.tif")
    assert np.array_equal(declared, control) and "--bands all" in messages
    assert cosines(features(tacit, trunk, "five.tif", "--bands", "4,3,2")[0], control) > 0.9999
    assert cosines(features(tacit, trunk, "nir.tif", "--bands", "all")[0], control) < 0.9999


@pytest.mark.parametrize("arch", ["resnet18", "vit_tiny_patch16_224"])
def test_a_pretrained_stem_is_widened_as_timm_does(tacit, arch):
    torch.manual_seed(0)
    options = {"num_classes": 0} | ({"img_size": 32, "depth": 2} if "vit" in arch else {})
    weights = timm.create_model(arch, **options).state_dict()
    save_file(weights, tacit.folder / "rgb.safetensors")
    stem = "patch_embed.proj.weight" if "vit" in arch else "conv1.weight"
    wide = timm.create_model(arch, in_chans=13, **options).eval()
    wide.load_state_dict(weights | {stem: timm.models.adapt_input_conv(13, weights[stem])})

    write_scenes(tacit.folder / "few", {"": 1}, side=32)
    flags = ("--image-size", 32, "--pixel-statistics", "imagenet", "--resize-options", "crop=1")
    actual, messages = features(tacit, "rgb.safetensors", "few", *flags)
    mean, deviation = np.resize([0.485, 0.456, 0.406], 13), np.resize([0.229, 0.224, 0.225], 13)
    x = torch.tensor((scenes_of(tacit.folder / "few") / 4095 - mean) / deviation).float().permute(0, 3, 1, 2)
    np.testing.assert_allclose(actual, wide(x).detach(), rtol=1e-3, atol=2e-4)
    assert "widened" in messages

    # Others' weights for as many bands load as they are.
    save_file(wide.state_dict(), tacit.folder / "wide.safetensors")
    np.testing.assert_allclose(features(tacit, "wide.safetensors", "few", *flags)[0], actual, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("bands", ["rgb", "3,1"])
def test_a_later_stage_reads_the_images_as_the_first_did(tacit, bands):
    random = np.random.default_rng(0)
    for i in range(16):
        write_scene(tacit.folder / f"data/{i % 2}/{i}.tif", random.integers(0, 4000, (8, 8, 3), np.uint16))
    short = ("--data", "data", "--steps", 1, "--batch", 8, "--no-score")
    tacit.run("moco", *short, *TINY, "--bands", bands, "--pixel-range", "-50:9000", "--logdir", "first")
    tacit.run("probe", *short, *CPU, "--load", "first", "--logdir", "probe")
    tacit.run("distill", *short, *TINY, "--teacher", "first", "--logdir", "student")
    first, *later = (model_input(tacit.folder / run) for run in ("first", "probe", "student"))
    assert first["pixel_range"] == "-50:9000"
    assert [(each.get("bands"), each["pixel_range"]) for each in later] == [(first.get("bands"), "-50:9000")] * 2


def test_an_export_keeps_the_bands_that_it_is_given(tacit, scenes, trunk):
    flags = ("--bands", "4,3,2", "--pixel-range", "0:3000")
    tacit.run("export", "--load", trunk, *flags, "--out", "picked.safetensors")
    exported, expected = features(tacit, "picked.safetensors", scenes)[0], features(tacit, trunk, scenes, *flags)[0]
    np.testing.assert_array_equal(exported, expected)
    assert "all/13" in tacit.run("export", "--load", trunk, "--bands", "all", "--out", "all.onnx", status=2).stderr


def test_a_gentle_run_trains_the_widened_stem(tacit, scenes, trunk):
    tacit.run("finetune", "--load", trunk, "--data", scenes, "--steps", 3, "--no-score", "--logdir", "run", *CPU)
    before, after = load_file(trunk), load_file(tacit.folder / "run/latest.safetensors")
    widened = timm.models.adapt_input_conv(13, before["conv1.weight"])
    assert 0 < (after["encoder.conv1.weight"] - widened).norm() < 0.1 * widened.norm()
    assert after["encoder.layer1.0.conv1.weight"].equal(before["layer1.0.conv1.weight"])


def test_onnx_gives_the_runs_results_by_the_steps_that_it_states(tacit, scenes, classifier):
    tacit.run("export", "--load", classifier[0], "--out", "model.onnx")
    session = onnxruntime.InferenceSession(tacit.folder / "model.onnx")
    stated = session.get_modelmeta().custom_metadata_map
    bands, ranges, mean, std = (
        np.array(json.loads(stated[f"input.{k}"])) for k in ("bands", "pixel_range", "mean", "std")
    )
    levels = (scenes_of(scenes / "val")[..., bands - 1] - ranges[:, 0]) / (ranges[:, 1] - ranges[:, 0])
    images = ((levels.clip(0, 1) - mean) / std).transpose(0, 3, 1, 2).astype(np.float32)
    actual, chances = session.run(None, {"images": images})
    expected = features(tacit, classifier[0], scenes / "val")[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    assert (chances.argmax(1) == np.arange(3).repeat(20)).mean() > 0.9

    tacit.run("export", "--load", classifier[0], "--out", "trunk.safetensors")
    for export in ("model.onnx", "trunk.safetensors"):
        np.testing.assert_array_equal(features(tacit, export, scenes / "val")[0], expected)


def test_arrays_give_the_results_of_their_files(scenes, classifier, trunk):
    run, settings = classifier[0], {"device": "cpu", "precision": "fp32"}
    encoder, samples = package.load(run, **settings), scenes_of(scenes / "val")
    expected = encoder.embed(scenes / "val")
    for images in (samples, samples.transpose(0, 3, 1, 2), samples.astype(">i4"), list(samples.astype(np.float32))):
        np.testing.assert_allclose(encoder.embed(images), expected, rtol=1e-4, atol=1e-5)
    assert package.predict(samples[-1], load=run, **settings)[0].label == CLASSES[-1]
    with pytest.raises(package.InputError, match=r"have 3 band\(s\), and the model reads --bands 1-13/13"):
        encoder.embed(samples[..., :3])

    # A network of pictures keeps the range of the first deep images, and still sees photographs in colour.
    pictures, grey = package.load(trunk, **settings), samples[:4, :, :, 5:6]
    photos = (samples[:2, :, :, :3] // 16).astype(np.uint8)
    before, first = pictures.embed(photos), pictures.embed(grey)
    assert cosines(pictures.embed(grey // 4), first).max() < 0.999
    np.testing.assert_array_equal(pictures.embed(photos), before)
    with pytest.raises(ValueError, match="give bands"):
        pictures.embed(samples)
    picked = package.load(trunk, bands=[6], pixel_range=(0, 4095), **settings)
    np.testing.assert_allclose(picked.embed(samples[:4]), first, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "command",
    [
        ("moco", "--v2", *TINY),
        ("simclr", "--arch", "vit_tiny_patch8", "--arch-options", "depth=1", *CPU),
        ("paws", "--arch", "wide_resnet10w1", "--labels-per-class", 4, *CPU),
        ("identity", "--arch", "spherenet20", "--width", 0.125, *CPU),
        ("probe", "--load", "{trunk}", *CPU),
        ("distill", "--teacher", "{trunk}", "--teaching", "live", *TINY),
    ],
    ids=lambda command: command[0],
)
def test_every_method_trains_on_bands_and_resumes_to_the_same_bytes(tacit, scenes, trunk, command):
    flags = (*(str(word).format(trunk=trunk) for word in command), "--data", scenes, "--bands", "13,5-8")
    flags += ("--batch", 12, "--steps", 2, "--no-score")
    assert "bands 13,5-8 of 13" in tacit.run(*flags, "--logdir", "whole").stderr
    tacit.run(*flags, "--logdir", "parts", "--max-steps", 1)
    tacit.run(*flags, "--logdir", "parts", "--cache-mib", 0)
    assert latest(tacit, "parts") == latest(tacit, "whole")
    assert len(model_input(tacit.folder / "whole")["mean"]) == 5
    assert "has --bands 1-5" in tacit.run(*flags, "--logdir", "whole", "--bands", "1-5", status=2).stderr
    assert np.isfinite(features(tacit, "whole", scenes / "val/town")[0]).all()


def test_a_ladder_and_its_report_take_bands(tacit, scenes, trunk):
    result = tacit.json(
        "train", scenes, "--init", trunk, "--labels-per-class", 5, "--minutes", 0.02, "--logdir", "run", *CPU
    )
    assert model_input(tacit.folder / "run")["bands"] == "1-13/13"
    assert tacit.json("eval", "--load", "run", *CPU)["top1"] == result["top1"]
    page = (tacit.folder / "run/report.html").read_text()
    assert "data:image/" in page and "left out" not in page


def test_dense_learns_and_matches_bands(tacit):
    random = np.random.default_rng(0)
    (tacit.folder / "pairs").mkdir()
    for name in "abcd":
        samples = np.full((16, 16, 5), 2000, np.uint16)
        samples[..., 3:] = random.integers(0, 4096, (16, 16, 2))
        write_scene(tacit.folder / f"pairs/{name}_img1.tif", samples)
        write_scene(tacit.folder / f"pairs/{name}_img2.tif", np.roll(samples, 2, 1))
        flow = b"PIEH" + np.array([16, 16], "<i4").tobytes() + np.tile(np.array([2, 0], "<f4"), 256).tobytes()
        (tacit.folder / f"pairs/{name}_flow.flo").write_bytes(flow)
    result = tacit.json("dense", "--data", "pairs", "--widths", "8,8", "--steps", 100, "--logdir", "run", *CPU)
    assert result["aepe"] < result["aepe_zero_flow"] / 2
    assert tacit.json("eval", "--load", "run", *CPU)["aepe"] == pytest.approx(result["aepe"])
    tacit.run("match", "--load", "run", "pairs/a_img1.tif", "pairs/a_img2.tif", "--raw", *CPU)
    flow = np.fromfile(tacit.folder / "match.flo", np.float32)[3:].reshape(-1, 2)
    assert np.median(flow, 0).tolist() == [2, 0]

    # The same scenes as photographs, in which only the last two bands show anything.
    (tacit.folder / "scenes").mkdir()
    for scene in tacit.folder.glob("pairs/*_img1.tif"):
        (tacit.folder / "scenes" / scene.name).write_bytes(scene.read_bytes())
    small = ("--widths", "8,8", "--image-size", 12, "--steps", 30)
    result = tacit.json("dense", "--data", "scenes", *small, "--logdir", "local", *CPU)
    assert result["aepe"] < result["aepe_zero_flow"] / 2
    tacit.run("match", "--load", "local", "pairs/a_img1.tif", "pairs/a_img2.tif", *CPU)
    flow = np.fromfile(tacit.folder / "match.flo", np.float32)[3:].reshape(-1, 2)
    assert np.abs(flow - [2, 0]).max() < 0.5


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--bands", "1,14"), "only 13 band(s)"),
        (("--bands", "0,1"), "bands from 1 to 512"),
        (("--bands", "5-2"), "bands from 1 to 512"),
        (("--bands", "rgb"), "have 13 band(s), and the model reads grey or RGB"),
        (("--pixel-range", "9:9"), "LOW below HIGH"),
        (("--pixel-range", "0:inf"), "LOW below HIGH"),
        (("--pixel-range", "-5:1,0:2"), "one for each of the 13 bands"),
        (("--pixel-statistics", "0,0/1,1"), "each of the 13 band(s)"),
    ],
)
def test_a_choice_that_does_not_fit_the_images_is_refused(tacit, scenes, flags, words):
    assert words in tacit.refusal("finetune", "--data", scenes, *TINY, "--logdir", "run", *flags)
    assert not (tacit.folder / "run").exists()


def test_images_of_another_kind_than_the_models_are_refused(tacit, scenes, stripes, classifier, trunk):
    run = classifier[0]
    assert "reads --bands 1-13/13" in tacit.refusal("predict", "--load", run, "--data", stripes)
    assert "trained on 13" in tacit.refusal("predict", "--load", run, "--data", scenes, "--bands", "1-3")
    assert "reads grey or RGB" in tacit.refusal("predict", "--load", trunk.parent / "run", "--data", scenes)
    assert "reads --bands 1-13/13" in tacit.refusal("moco", "--data", scenes, "--val", stripes, *TINY)
    assert "trained on 13" in tacit.refusal("probe", "--load", run, "--data", scenes, "--bands", "11-13")
    assert "trained on 13" in tacit.refusal("distill", "--teacher", run, "--data", stripes, "--steps", 1, *TINY)

    shutil.copytree(scenes / "val", tacit.folder / "mixed")
    write_scene(tacit.folder / "mixed/town/odd.tif", tifffile.imread(scenes / "val/town/0.tif")[..., :12])
    (skipped,) = tacit.json("check", "mixed")["skipped"]
    assert "odd.tif" in str(skipped) and "12" in str(skipped)
