"""Runs that are stopped, killed, paused and starved of disk."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from kill_and_resume import kill_and_resume, rank_processes
from PIL import Image, ImageFilter
from runs import column, latest, row_count, started, wait_for_rows
from safetensors import safe_open


def metadata(tacit, run):
    with safe_open(tacit.folder / run / "latest.safetensors", "numpy") as file:
        return file.metadata()


def steps_kept(tacit, run):
    return sorted(int(path.stem.removeprefix("step-")) for path in (tacit.folder / run).glob("step-*"))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """108 JPEG files in three classes, which decode to 2 MiB and are too small to be reduced."""
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for i in range(108):
        (root / str(i % 3)).mkdir(exist_ok=True)
        noise = Image.fromarray(random.integers(0, 256, (17, 24, 3), np.uint8))
        noise.resize((96, 68)).filter(ImageFilter.SHARPEN).save(root / str(i % 3) / f"{i}.jpg")
    return root


# The cache holds half of the photos. PAWS divides it between its two streams.
METHODS = {
    "moco": "--v2 --arch resnet18 --width 0.0625 --queue 40 --symmetric --cache-mib 1",
    "paws": "--arch resnet18 --width 0.0625 --embedding-width 16 --augment imagenet --labels-per-class 5 "
    "--support-images 2 --small-views 2 --cache-mib 2",
}


@pytest.mark.parametrize(
    ("method", "ranks", "precision"),
    [("moco", 1, "fp32"), ("moco", 1, "bf16"), ("moco", 2, "fp32"), ("paws", 1, "fp32"), ("paws", 2, "fp32")],
)
def test_a_resumed_run_has_the_same_bytes(tacit, photos, method, ranks, precision):
    def run(logdir, *more):
        small = ("--data", photos, "--image-size", 16, "--batch", 16, "--device", "cpu", "--threads", 1, "--no-score")
        flags = (*METHODS[method].split(), *small, "--precision", precision, "--logdir", logdir, *more)
        tacit.run(method, *flags, ranks=ranks)

    run("whole", "--max-steps", 20)
    run("parts", "--max-steps", 7)
    run("parts", "--max-steps", 20, "--loader-threads", 3)
    assert latest(tacit, "parts") == latest(tacit, "whole")
    assert column(tacit, "parts", "loss") == column(tacit, "whole", "loss")

    means = np.reshape(column(tacit, "parts", "loss")[:18], (3, 6)).mean(1)
    saved = metadata(tacit, "parts")
    assert (float(saved["best_loss"]), int(saved["best_loss_epoch"])) == pytest.approx(
        (means.min(), means.argmin() + 1)
    )
    assert "finished" not in saved


def test_a_killed_run_ends_with_the_same_bytes(tacit, stripes):
    command = tacit.command(*tacit.tiny(stripes, "ignored", "--epochs", 100000, "--no-score"))
    assert kill_and_resume(command, tacit.folder, kills=9)["differences"] == []


@pytest.mark.parametrize(
    ("number", "ranks", "rank"),
    [(number, ranks, None) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) for ranks in (1, 2)]
    + [(signal.SIGTERM, 2, 1)],
)
def test_a_signal_saves_and_stops(tacit, stripes, number, ranks, rank):
    """It goes to the command, or to just one rank."""
    arguments = tacit.tiny(stripes, "run", "--epochs", 100000, "--no-score", "--ranks", ranks)
    with started(tacit, arguments, "run", 3) as process:
        assert "in use by another training" in tacit.refusal(*arguments, "--ranks", 1)
        os.kill(rank_processes(process.pid)[rank] if rank is not None else process.pid, number)
        messages = process.communicate(timeout=60)[1]
    assert "the same command resumes" in messages and ("2 ranks" in messages) == (ranks == 2)
    assert process.returncode == 128 + number
    steps = len(column(tacit, "run", "step"))
    assert f"resumed at step {steps}" in tacit.run(*arguments, "--ranks", 1, "--max-steps", steps + 1).stderr


def test_a_closed_log_does_not_end_a_run(tacit, stripes):
    command = tacit.command(*tacit.tiny(stripes, "run", "--max-steps", 3))
    with subprocess.Popen(command, cwd=tacit.folder, stderr=subprocess.PIPE) as process:
        process.stderr.close()
    assert process.returncode == 0 and latest(tacit, "run")


@pytest.mark.parametrize(("ranks", "victim"), [(2, 1), (4, 0)])
def test_a_dead_rank_is_named_and_ends_the_others(tacit, stripes, ranks, victim):
    with started(
        tacit, tacit.tiny(stripes, "run", "--epochs", 100000, "--no-score", "--ranks", ranks), "run", 3
    ) as run:
        os.kill(rank_processes(run.pid)[victim], signal.SIGKILL)
        messages = run.communicate(timeout=60)[1]  # The pipe closes when the last rank has gone.
    assert run.returncode != 0
    ((rank, step),) = re.findall(r"rank (\d+) died at step (\d+)", messages)
    assert int(rank) == victim and abs(int(step) - len(column(tacit, "run", "step"))) <= 2


@pytest.mark.parametrize(("device", "victim"), [("cpu", 0), ("cpu", 1), ("cuda", 1)])
def test_a_paused_rank_is_named_and_all_end(tacit, stripes, device, victim):
    if device == "cuda" and not (tacit.build / "emulated").exists():
        pytest.skip("built without CUDA")
    tacit.env = {"TACIT_MODULE_PATH": str(tacit.build / "emulated")}
    small = ("--device", device, "--batch", 4, "--image-size", 8, "--epochs", 100000, "--no-score")
    with started(tacit, tacit.tiny(stripes, "run", *small, "--ranks", 2, "--rank-timeout", 2), "run", 1) as run:
        ranks = rank_processes(run.pid)
        if victim == 0:  # First the whole job is suspended for longer than the timeout, as a scheduler may do.
            for number, seconds in ((signal.SIGSTOP, 3), (signal.SIGCONT, 0.3)):
                for process in ranks.values():
                    os.kill(process, number)
                time.sleep(seconds)
            wait_for_rows(tacit, run, "run", row_count(tacit.folder / "run") + 1)
        os.kill(ranks[victim], signal.SIGSTOP)
        messages = run.communicate(timeout=60)[1]
    assert run.returncode == 1 and messages.count("tacit: ") == 1
    assert re.search(rf"rank {victim} has not answered for 2 s \(--rank-timeout\) at step \d+", messages)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tacit, stripes):
    arguments = tacit.tiny(stripes, "run", "--max-steps", 6, "--save-steps", 3, "--no-score")
    tacit.run(*arguments)
    whole = latest(tacit, "run")
    (tacit.folder / "run/latest.safetensors").write_bytes(whole[:-9] + b"scratched")
    messages = tacit.run(*arguments).stderr
    assert "latest.safetensors is damaged" in messages and "resumed at step 3" in messages
    assert latest(tacit, "run") == whole

    (tacit.folder / "run/latest.safetensors").write_bytes(whole.replace(b'"tacit_format":"1"', b'"tacit_format":"9"'))
    assert "Upgrade tacit" in tacit.refusal(*arguments)


def test_a_file_size_limit_leaves_the_last_checkpoint(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 2))
    before = latest(tacit, "run")

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    done = tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 4), status=1, preexec_fn=small_files)
    assert "cannot write run/step-00000004.safetensors" in done.stderr
    assert latest(tacit, "run") == before
    assert not list((tacit.folder / "run").glob("*.partial"))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_full_disk_ends_the_run_and_leaves_it_whole(tacit, stripes, ranks):
    (tacit.folder / "disk").mkdir()
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=3m tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, mount], cwd=tacit.folder).returncode != 0:
        pytest.skip("this system lets no user mount a disk")
    flags = ("--epochs", 100000, "--save-steps", 2, "--no-score", "--ranks", ranks)
    script = f'{mount} && "$@"; status=$?; cp -a disk/run run; exit $status'
    command = [*on_small_disk, script, "sh", *tacit.command(*tacit.tiny(stripes, "disk/run", *flags))]
    done = subprocess.run(command, cwd=tacit.folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "No space left on device. Earlier checkpoints are whole" in done.stderr
    assert not list((tacit.folder / "run").glob("*.partial"))

    step = steps_kept(tacit, "run")[-1]
    messages = tacit.run(*tacit.tiny(stripes, "run", *flags, "--ranks", 1, "--max-steps", step + 1)).stderr
    assert f"resumed at step {step}" in messages and "damaged" not in messages
    assert column(tacit, "run", "step") == list(range(1, step + 2))


def test_the_newest_checkpoints_stay_and_one_every_few_hours(tacit, stripes):
    arguments = tacit.tiny(stripes, "run", "--epochs", 9, "--save-epochs", 1, "--no-score")
    tacit.run(*arguments, "--max-steps", 24)
    assert steps_kept(tacit, "run") == [4, 8, 12, 16, 20, 24]
    start = time.time() - 10 * 3600
    os.utime(tacit.folder / "run/.lock", (start, start))
    for step in steps_kept(tacit, "run"):  # As if an epoch had taken 48 minutes.
        os.utime(tacit.folder / f"run/step-{step:08}.safetensors", (start + 720 * step,) * 2)
    tacit.run(*arguments, "--max-steps", 32, "--keep", 2)
    assert steps_kept(tacit, "run") == [12, 24, 28, 32]

    shutil.copytree(tacit.folder / "run", tacit.folder / "copy", copy_function=shutil.copy)  # Which loses the times.
    tacit.run(*arguments, "--keep", 1, "--logdir", "copy")
    assert steps_kept(tacit, "copy") == [12, 24, 36]
    assert metadata(tacit, "copy")["finished"] == "true"


def test_a_run_killed_before_naming_its_last_checkpoint_names_it(tacit, stripes):
    arguments = tacit.tiny(stripes, "run", "--max-steps", 2, "--no-score")
    tacit.run(*arguments)
    whole = latest(tacit, "run")
    (tacit.folder / "run/latest.safetensors").unlink()
    tacit.run(*arguments)
    assert latest(tacit, "run") == whole
