"""The Python package, against the program and Pillow."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image

import tacit

TINY = {"arch": "resnet18", "width": 0.0625, "image_size": 16, "batch": 16, "threads": 1, "device": "cpu"}
UNCHANGED = {"min_area": 1, "flip": 0, "jitter": 0, "grey": 0, "blur": 0}


@pytest.fixture
def program(request):
    return request.getfixturevalue("tacit")


@pytest.fixture
def sigint_raises():
    """A shell starts background jobs with SIGINT ignored, and Python then installs no handler."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(scope="module")
def trained(stripes, tmp_path_factory):
    return tacit.train("moco", v2=True, queue=40, data=stripes, logdir=tmp_path_factory.mktemp("run"), epochs=1, **TINY)


def python(code, *before, cwd=None):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [*before, sys.executable, *code], cwd=cwd, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_training_gives_the_programs_bytes_and_scores(program, stripes, trained):
    printed = program.json(*program.tiny(stripes, "run", "--epochs", 1))
    assert trained.checkpoint.read_bytes() == (program.folder / "run/latest.safetensors").read_bytes()
    assert (trained.step, trained.loss) == (printed["step"], printed["loss"])
    assert trained.scores == pytest.approx(
        {name: printed[name] for name in ("knn_top1", "knn_top1_untrained")}, abs=0.01
    )


def test_every_method_is_a_command_and_later_stages_start_from_a_run(program, trained, tmp_path):
    for method in tacit.methods():
        program.run(method, "--help")
    for i, (method, more) in enumerate([("probe", {"fast": True}), ("probe", {}), ("finetune", {})]):
        steps = {} if more else {"max_steps": 2}
        assert "top1" in tacit.train(method, load=trained.checkpoint, logdir=tmp_path / str(i), **more, **steps).scores


@pytest.mark.parametrize("raised", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.usefixtures("sigint_raises")
def test_ctrl_c_or_a_callbacks_error_saves_and_the_same_call_resumes(stripes, trained, tmp_path, raised):
    settings = {"v2": True, "queue": 40, "data": stripes, "logdir": tmp_path, "epochs": 1, **TINY}

    def interrupt(progress):
        if progress.step == 2:
            signal.raise_signal(signal.SIGINT) if raised is KeyboardInterrupt else 1 / 0

    with pytest.raises(raised):
        tacit.train(on_step=interrupt, **settings)
    steps = []
    result = tacit.train(on_step=lambda progress: steps.append(progress.step), **settings)
    assert steps == [3, 4] and result.checkpoint.read_bytes() == trained.checkpoint.read_bytes()


@pytest.mark.usefixtures("sigint_raises")
def test_another_thread_runs_during_a_call_and_its_ctrl_c_ends_it(stripes, trained):
    """Were the GIL held, or signals not looked at, the call would go on for minutes, to the missing file."""
    encoder = tacit.load(trained.checkpoint, threads=1, batch=1, image_size=128)
    files = [str(file) for file in stripes.glob("train/*/*")]
    ctrl_c = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        ctrl_c.start()
        encoder.embed(files * 1000 + ["missing.jpg"])
    assert caught.value.__context__ is None
    assert len(encoder.embed(files[:2])) == 2


@pytest.mark.usefixtures("sigint_raises")
def test_ctrl_c_ends_work_that_other_threads_do(tmp_path):
    def interrupt():
        while not any(tmp_path.glob("*/*.png")):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        tacit.synth(out=tmp_path, count=2000, threads=1)
    assert not any(file.is_file() for file in tmp_path.iterdir())  # The list comes last.


def test_every_rank_gets_the_fast_probes_result(stripes, trained, tmp_path):
    code = f"""
import tacit
from mpi4py import MPI
result = tacit.train("probe", fast=True, load="{trained.folder}", device="cpu", communicator=MPI.COMM_WORLD)
first, second = MPI.COMM_WORLD.allgather((result.loss, result.scores))
assert first == second and first[0] > 0, (first, second)
"""
    python(["-c", code], "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", cwd=tmp_path)


def test_the_callers_communicator_trains_together(stripes, tmp_path):
    code = f"""
import tacit
from mpi4py import MPI
pair = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2)
settings = {TINY} | dict(data="{stripes}", device="reference", image_size=8, batch=8, max_steps=2, no_score=True)
result = tacit.train(communicator=pair, logdir=str(pair.size), **settings)
losses = MPI.COMM_WORLD.gather(result.loss)
print(*losses or [], end="")
"""
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3")
    first, second, alone = map(float, python(["-c", code], *mpirun, cwd=tmp_path).split())
    assert first == second == pytest.approx(alone, rel=1e-9)


def test_folders_files_and_arrays_give_the_programs_features(program, stripes, trained):
    program.run("embed", "--load", trained.checkpoint, "--data", stripes, "--out", "f.npy", "--precision", "fp32")
    encoder = tacit.load(trained.checkpoint.parent, precision="fp32")
    features, names = encoder.embed(stripes, return_names=True)
    np.testing.assert_array_equal(features, np.load(program.folder / "f.npy"))
    close = {"rtol": 1e-4, "atol": 1e-5}
    np.testing.assert_allclose(encoder.embed([names[9], names[2], names[9]]), features[[9, 2, 9]], **close)

    row = next(i for i, name in enumerate(names) if name.endswith(".png"))
    pixels = np.array(Image.open(names[row]))[None]
    planar = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
    for array in (pixels, planar.transpose(0, 2, 3, 1), torch.from_numpy(planar).permute(0, 2, 3, 1)):
        np.testing.assert_allclose(encoder.embed(array), features[[row]], **close)


def test_an_unreadable_file_is_left_out_of_a_folder_and_refused_in_a_list(trained, tmp_path, caplog):
    good, bad = tmp_path / os.fsdecode(b"caf\xe9.png"), tmp_path / os.fsdecode(b"bad\xe9.png")
    Image.new("RGB", (20, 20)).save(good)
    bad.write_text("no image")
    encoder = tacit.load(trained.checkpoint)
    with caplog.at_level(logging.WARNING, "tacit"):
        assert encoder.embed(tmp_path, return_names=True)[1] == [str(good)]
    assert rf"{tmp_path}/bad\xe9.png" in caplog.text
    caplog.clear()
    with pytest.raises(tacit.InputError) as caught:
        encoder.embed([good, bad])
    assert str(bad) in str(caught.value)


def test_the_loader_gives_the_files_pixels_and_labels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 12, 12, 3), np.uint8)
    for i, image in enumerate(pixels):
        (tmp_path / "ab"[i // 3]).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / "ab"[i // 3] / f"{i}.png")
    loader = tacit.Loader(tmp_path, 2, [tacit.View(**UNCHANGED), tacit.View(**UNCHANGED | {"flip": 1})])
    first, second = list(loader), list(loader)
    assert (len(loader), len(first), loader.classes) == (3, 3, ["a", "b"])
    orders = [np.concatenate([batch.indices for batch in epoch]).tolist() for epoch in (first, second)]
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1]) == list(range(6))
    for (plain, mirrored), labels, indices in first:
        assert torch.from_dlpack(plain).data_ptr() == plain.ctypes.data
        np.testing.assert_array_equal(torch.from_dlpack(plain), pixels[indices])
        np.testing.assert_array_equal(mirrored, pixels[indices, :, ::-1])
        np.testing.assert_array_equal(labels, indices // 3)


def test_a_batch_depends_on_the_seed_and_the_step_alone(stripes):
    views = [tacit.View(size=(10, 14))]
    whole = list(tacit.Loader(stripes, 16, views, seed=3, threads=1))
    halves = [list(tacit.Loader(stripes, 16, views, seed=3, first_step=3, rank=rank, ranks=2)) for rank in (0, 1)]
    assert whole[3].views[0].shape == (16, 10, 14, 3) and len(halves[0]) == 1
    np.testing.assert_array_equal(np.concatenate([half[0].views[0] for half in halves]), whole[3].views[0])
    assert not np.array_equal(next(iter(tacit.Loader(stripes, 16, views))).views[0], whole[0].views[0])


def test_a_forked_child_is_refused_and_can_exit(stripes, trained):
    code = f"""
import os, signal, tacit
batches, encoder = iter(tacit.Loader("{stripes}", 2, threads=2)), tacit.load("{trained.checkpoint}", threads=2)
next(batches)
if os.fork() == 0:
    signal.alarm(60)
    for call in (lambda: next(batches), lambda: encoder.embed("{stripes}")):
        try:
            call()
        except RuntimeError as error:
            print("fork" in str(error))
else:
    print(os.wait()[1], len(next(batches).indices))
"""
    assert python(["-c", code]).split() == ["True", "True", "0", "2"]


def test_python_can_exit_while_a_daemon_thread_loads(stripes):
    code = f"""
import threading, tacit
loader, begun = tacit.Loader("{stripes}", 8, threads=1), threading.Event()
def prefetch():
    while list(loader):
        begun.set()
threading.Thread(target=prefetch, daemon=True).start()
print(begun.wait(60))
"""
    assert python(["-c", code]) == "True\n"


def test_dense_trains_and_has_no_feature_for_a_whole_image(tmp_path):
    settings = {"synthetic": True, "image_size": 16, "batch": 1, "steps": 1, "threads": 1, "no_score": True}
    result = tacit.train("dense", logdir=tmp_path, device="cpu", **settings)
    with pytest.raises(tacit.InputError, match="dense run"):
        tacit.load(result.checkpoint)


def test_bad_input_is_an_exception_that_names_the_argument(stripes, trained):
    embed = tacit.load(trained.checkpoint).embed
    for call, error, words in [
        (lambda: tacit.train("moko"), tacit.InputError, "moko.*moco"),
        (lambda: tacit.train(data=stripes, bacth=4), tacit.InputError, "bacth.*batch"),
        (lambda: tacit.train(data=stripes, batch=-1), tacit.InputError, "batch"),
        (lambda: tacit.train(data=[stripes]), TypeError, "data"),
        (lambda: tacit.train(data="nowhere"), tacit.InputError, "nowhere"),
        (lambda: tacit.train(data=stripes, communicator=0), TypeError, "communicator"),
        (lambda: tacit.train("paws", sel="fine_tune"), tacit.InputError, "sel"),
        (lambda: tacit.train(data=stripes, ranks=2), tacit.InputError, "ranks.*communicator"),
        (lambda: tacit.load("nowhere"), tacit.InputError, "nowhere"),
        (lambda: tacit.load(None), TypeError, "weights"),
        (lambda: tacit.load(trained.checkpoint, device="tpu"), tacit.InputError, "device"),
        (lambda: embed(np.zeros((1, 8, 8, 3), np.int64)), TypeError, "images.*int64"),
        (lambda: embed(np.zeros((1, 4, 8, 8), np.uint8)), ValueError, r"images.*\[1, 4, 8, 8\]"),
        (lambda: embed(np.zeros((0, 8, 8, 3), np.uint8)), ValueError, "images"),
        (lambda: embed(torch.zeros(1, 8, 8, 3, dtype=torch.uint8, device="meta")), TypeError, "images"),
        (lambda: embed([]), ValueError, "images"),
        (lambda: embed(["a.jpg", 3]), TypeError, r"images\[1\]"),
        (lambda: embed(["a.jpg"]), tacit.InputError, "a.jpg"),
        (lambda: embed(3), TypeError, "images"),
        (lambda: tacit.Loader(stripes, 1000), ValueError, "batch"),
        (lambda: tacit.Loader(stripes, 8.5), TypeError, "batch"),
        (lambda: tacit.Loader(stripes, 8, rank=2, ranks=2), ValueError, "rank"),
        (lambda: tacit.Loader(stripes, 8, []), ValueError, "views"),
        (lambda: tacit.Loader(stripes, 8, [tacit.View(size=0)]), ValueError, r"views\[0\].size"),
        (lambda: tacit.Loader(stripes, 8, [tacit.View(hue=float("nan"))]), ValueError, r"views\[0\].hue"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_the_package_needs_no_pytorch_and_brings_the_command():
    assert python(["-c", "import sys, tacit; print('torch' in sys.modules)"]) == "False\n"
    assert python(["-m", "tacit", "--version"]) == f"tacit {tacit.__version__}\n"
