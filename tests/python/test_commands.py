"""The commands as Python functions: against the program's own results, and on images in memory."""

import dataclasses
import html
import re
import shutil
import subprocess

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import tacit

FP32 = {"device": "cpu", "precision": "fp32", "threads": 1}
TINY = {"arch": "resnet18", "width": 0.125, "image_size": 16, "batch": 16, **FP32}


@pytest.fixture
def program(request):
    return request.getfixturevalue("tacit")


@pytest.fixture(scope="module")
def run(stripes, tmp_path_factory):
    return tacit.train("finetune", data=stripes, logdir=tmp_path_factory.mktemp("run"), epochs=10, **TINY).folder


@pytest.fixture(scope="module")
def encoder(run):
    return tacit.load(run, **FP32)


def flags(**settings):
    return [word for name, value in (settings | FP32).items() for word in (f"--{name.replace('_', '-')}", value)]


def test_from_a_folder_to_a_model_predictions_a_search_an_export_and_a_report(stripes, tmp_path, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    monkeypatch.setenv("PATH", "")
    assert tacit.check(stripes).train.class_counts == [24, 24, 24]

    result = tacit.train("auto", data=stripes, labeled=stripes / "train", steps=60, logdir=tmp_path / "run", **TINY)
    assert result.method == "paws" and result.scores["top1"] > 50  # Chance is 33.
    embeddings = np.load(result.embeddings)
    assert embeddings.shape == (93, 64) and result.report.exists()

    predictions = tacit.predict(stripes / "val", load=result.folder, **FP32)
    right = [f"/{row.label}/" in row.path for row in predictions]
    assert 100 * np.mean(right) == pytest.approx(result.scores["top1"])
    assert tacit.evaluate(result.folder, **FP32).scores["top1"] == pytest.approx(result.scores["top1"])

    query = stripes / "val/upright/0.png"
    nearest = tacit.search(Image.open(query), load=result.folder, data=stripes, top_k=3, **FP32)
    assert (nearest[0].query, nearest[0].path) == ("image[0]", str(query))
    cosines = torch.cosine_similarity(
        *map(torch.from_numpy, (embeddings, tacit.load(result.folder, **FP32).embed([query])))
    )
    assert [row.similarity for row in nearest] == pytest.approx(cosines.topk(3).values.tolist(), abs=1e-5)

    exported = tacit.export(result.folder, out=tmp_path / "trunk.onnx")
    pixels = np.random.default_rng(0).random((2, 3, 16, 16), np.float32).round()
    mean, deviation = np.float32([[0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]])[:, :, None, None]
    features, chances = onnxruntime.InferenceSession(exported.out).run(None, {"images": (pixels - mean) / deviation})
    assert (exported.format, exported.features, exported.outputs) == ("onnx", 64, ("features", "probabilities"))
    rows = tacit.predict(pixels, load=result.folder, probabilities=True, **FP32)
    assert list(rows[0].probabilities) == ["flat", "slanted", "upright"] and predictions[0].probabilities is None
    np.testing.assert_allclose([list(row.probabilities.values()) for row in rows], chances, atol=1e-4)
    np.testing.assert_allclose(tacit.load(result.folder, **FP32).embed(pixels), features, rtol=1e-3, atol=1e-4)

    report = tacit.report(result.folder, out=tmp_path / "page.html")
    assert report.verdict == result.verdict
    (inline,) = re.findall(r'srcdoc="([^"]*)"', report._repr_html_())
    assert html.unescape(inline) == report.path.read_text() and "<svg" in html.unescape(inline)


def test_each_result_is_what_the_program_prints(program, stripes, run):
    printed = program.json("predict", *flags(load=run, data=stripes))["predictions"]
    assert tacit.predict(stripes, load=run, **FP32) == [tacit.Prediction(*row.values()) for row in printed]

    printed = program.json("search", stripes / "val", *flags(load=run, data=stripes, top_k=2))["neighbours"]
    assert tacit.search(stripes / "val", load=run, data=stripes, top_k=2, **FP32) == [
        tacit.Neighbour(**row) for row in printed
    ]

    printed, ours = (
        program.json("knn", *flags(load=run, data=stripes, top_k=5)),
        tacit.knn(stripes, load=run, top_k=5, **FP32),
    )
    assert (ours.images, ours.k) == (21, 5) and ours.scores["knn_top1"] == pytest.approx(printed["knn_top1"], abs=0.01)
    assert ours.by_class["knn_top1"] == pytest.approx(printed["knn_top1_by_class"], abs=0.01)

    printed = program.json("eval", *flags(load=run, val=f"b={stripes}/val,a={stripes}/train"))
    ours = tacit.evaluate(run, val={"b": stripes / "val", "a": stripes / "train"}, **FP32)
    assert (ours.step, ours.images, ours.sets["a"].images) == (printed["step"], 21, 72)
    assert ours.sets["a"].scores["top1"] == pytest.approx(printed["sets"]["a"]["top1"], abs=0.01)

    written = tacit.embed(stripes, load=run, out=program.folder / "ours.npy", **FP32)
    program.run("embed", *flags(load=run, data=stripes, out="its.npy"))
    assert written.rows == 93 and written.out.read_bytes() == (program.folder / "its.npy").read_bytes()


def test_check_names_what_is_wrong(tmp_path):
    for name in ("train/a/1.png", "train/a/2.png", "val/a/3.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 4)).save(tmp_path / name)
    (tmp_path / "train/a/4.png").write_text("")
    found = tacit.check(tmp_path)
    assert (found.train.usable, found.val.usable, found.train.median) == (2, 1, (4, 6))
    assert list(found.skipped) == [f"{tmp_path}/train/a/4.png"]
    assert found.duplicates == [[f"{tmp_path}/train/a/1.png", f"{tmp_path}/train/a/2.png"]]
    assert found.overlap[0][1] == f"{tmp_path}/val/a/3.png"


def test_match_returns_the_flow_and_writes_files_only_on_request(program, monkeypatch):
    monkeypatch.chdir(program.folder)
    pairs = tacit.synth("pairs", count=2, image_size="24x16")
    dense = tacit.train("dense", data=pairs.list, widths=[4, 4], steps=2, logdir="run", **FP32).folder
    source, target = (f"pairs/000/000000_{side}.png" for side in ("source", "target"))
    matches = tacit.match(Image.open(source), target, load=dense, **FP32)
    assert matches.flow_file is None and sorted(file.name for file in program.folder.iterdir()) == ["pairs", "run"]

    program.run("match", source, target, *flags(load=dense, kept="kept.png"))
    np.testing.assert_array_equal(matches.kept, np.array(Image.open("kept.png"))[..., 0] > 0)
    np.testing.assert_array_equal(matches.flow, np.fromfile("match.flo", np.float32)[3:].reshape(24, 16, 2))
    np.testing.assert_array_equal(matches.picture, Image.open("match.png"))
    assert np.abs(matches.flow).max() > 0
    assert tacit.match(source, target, load=dense, out="ab.flo", **FP32).picture_file.exists()


def test_the_stages_of_paws_run_from_python(stripes, tmp_path):
    paws = tacit.train("paws", data=stripes, labels_per_class=4, steps=2, logdir=tmp_path / "paws", **TINY)
    for stage in ("snn_fine_tune", "fine_tune"):
        assert "top1" in tacit.train("paws", sel=stage, load=paws.folder, steps=2, logdir=tmp_path / stage).scores


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "I;16", "transparent I;16", "turned"])
def test_a_pillow_image_gives_the_features_of_its_file(encoder, tmp_path, mode):
    random, file = np.random.default_rng(0), tmp_path / "image.png"
    image, exif = Image.fromarray(random.integers(0, 256, (20, 28, 4), np.uint8)), Image.Exif()
    if mode == "transparent I;16":
        image = Image.fromarray(random.choice(np.array([300, 20000], np.uint16), (20, 28)))
        image.info["transparency"] = 300
    elif mode == "I;16":
        image = Image.fromarray(random.integers(0, 65536, (20, 28), np.uint16))
    elif mode == "turned":
        exif[0x0112] = 6
    else:
        image = image.convert(mode)
    image.save(file, exif=exif, **image.info)
    from_file, from_memory = encoder.embed([file, Image.open(file)])
    np.testing.assert_allclose(from_memory, from_file, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(encoder.embed(Image.open(file))[0], from_file, rtol=1e-4, atol=1e-5)


def test_floats_and_other_layouts_give_the_features_of_the_bytes(encoder):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 20, 28, 3), np.uint8)
    expected, planar = encoder.embed(pixels), torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    for images in (
        pixels / 255,
        (pixels / 255).astype(np.float16),
        planar.requires_grad_(),
        list(planar),
        list(pixels),
    ):
        np.testing.assert_array_equal(encoder.embed(images), expected)
    grey = encoder.embed(pixels[..., :1].repeat(3, 3))
    for images in (pixels[..., :1], list(pixels[..., 0]), planar[:, :1]):
        np.testing.assert_array_equal(encoder.embed(images), grey)


def test_a_reader_may_yield_one_buffer_again_and_again(encoder):
    frames = np.random.default_rng(0).integers(0, 256, (3, 20, 28, 3), np.uint8)

    def read():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    np.testing.assert_array_equal(encoder.embed(read()), encoder.embed(frames))


def test_images_that_could_be_misread_are_refused(encoder, stripes):
    file = stripes / "val/flat/0.png"
    with pytest.raises(ValueError, match="8 bits or 16"):
        encoder.embed(Image.open(file).convert("I"))
    with file.open("rb") as opened, pytest.raises(TypeError, match="not BufferedReader"):
        encoder.embed(opened)


def test_an_encoder_gives_the_same_features_whatever_it_was_asked_before(encoder, stripes, tmp_path):
    files = [stripes / "val/upright/0.png", stripes / "val/flat/0.png", stripes / "val/flat/2.png"]
    expected = encoder.embed(files)
    (tmp_path / "cut.png").write_bytes(files[0].read_bytes()[:60])
    for rows in ([0], [1], [2, 0], [1, 2], [2]):
        np.testing.assert_allclose(encoder.embed([files[row] for row in rows]), expected[rows], atol=1e-4)
        with pytest.raises(tacit.InputError, match="cut.png"):
            encoder.embed([tmp_path / "cut.png"] * len(rows))


def test_sizes_and_sets_keep_their_meaning_as_flags(stripes, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tacit.synth(out="pairs", count=1, image_size=(48, 32))
    assert {Image.open(file).size for file in tmp_path.glob("pairs/*/*.png")} == {(32, 48)}
    for name in ("k=3", "a,b"):
        (tmp_path / name).symlink_to(stripes / "val")
    assert list(tacit.evaluate(run, val=["k=3", stripes / "val"], **FP32).sets) == ["k_3", "val"]
    with pytest.raises(ValueError, match="comma must be given alone"):
        tacit.evaluate(run, val={"name": "a,b"})


@pytest.mark.parametrize("value", [255.0, -1.0, np.nan])
def test_floats_outside_0_to_1_are_refused_and_not_guessed_at(run, value):
    with pytest.raises(ValueError, match=r"data\[1\] has values from .* floats must be from 0 to 1"):
        tacit.predict([np.zeros((8, 8, 3)), np.full((8, 8, 3), value)], load=run)


def test_a_list_gets_an_answer_for_each_image_in_order_or_an_error(stripes, run, tmp_path):
    files = [stripes / "val/upright/0.png", stripes / "val/flat/0.png"]
    rows = tacit.predict([Image.open(files[0]), files[1], files[0]], load=run, **FP32)
    assert [row.path for row in rows] == ["data[0]", str(files[1]), str(files[0])]
    assert [row.label for row in rows] == ["upright", "flat", "upright"]
    (tmp_path / "bad.png").write_text("no image")
    for command in (tacit.predict, lambda images, **more: tacit.search(images, data=stripes, **more)):
        with pytest.raises(tacit.InputError, match="bad.png"):
            command([*files * 10, tmp_path / "bad.png"], load=run)


def test_audit_and_select_give_what_the_program_prints(program, run, stripes, tmp_path, monkeypatch):
    data = shutil.copytree(stripes, tmp_path / "data")
    shutil.copy(data / "train/flat/0.png", data / "val/flat/leak.png")
    monkeypatch.chdir(tmp_path)
    found = tacit.audit(data, load=run, **FP32)
    assert found.page is None and found._repr_html_() is None and not list(tmp_path.glob("audit*"))
    printed = program.json("audit", data, *flags(load=run))
    assert found.leaks == [(leak["train"], leak["val"]) for leak in printed["leaks"]] != []
    same = ("images", "skipped", "near_duplicates", "label_errors", "outliers", "clusters", "neighbour_recall")
    assert {key: dataclasses.asdict(found)[key] for key in same} == {key: printed[key] for key in same}
    assert "Near-duplicates" in tacit.audit(data, load=run, out="mine.html", **FP32)._repr_html_()

    chosen = tacit.select(data, count=4, load=run, out="chosen", **FP32)
    assert chosen.paths == program.json("select", *flags(data=data, count=4, load=run))["paths"]
    assert [copy.parent.name for copy in chosen.copies] == ["chosen"] * 4

    tacit.embed(data, load=run, out="rows.npy", **FP32)
    queries = [data / "train/flat/0.png", data / "val/flat/leak.png"]
    assert [row.path for row in tacit.search(queries, data="rows.npy", top_k=1)] == list(map(str, queries[::-1]))
