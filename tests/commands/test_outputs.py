"""Every command replaces only its own files, alone, whole and together, and says when it cannot write."""

import fcntl
import os
import shutil
import signal
import stat
import struct
import subprocess

import numpy as np
import pytest
from conftest import CPU, Tacit
from PIL import Image
from runs import at_rename, rows_of, wait_until


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    tacit = Tacit(tmp_path_factory.mktemp("dense"))
    small = ("--image-size", "24x16", "--widths", "8,8", "--batch", 1, "--steps", 1, "--no-score")
    tacit.run("dense", "--synthetic", *small, *CPU, "--logdir", "run")
    return tacit.folder / "run"


@pytest.fixture
def commands(trunk, stripes, dense):
    """Each ends in its flag's value, and is listed with all the files that it writes."""
    image, voters = stripes / "val/flat/0.png", ("--labeled", stripes / "train")
    return {
        "embed": (("embed", "--load", trunk, "--data", image, *CPU, "--out"), ["z.npy", "z.csv"]),
        "predict": (("predict", "--load", trunk, "--data", image, *voters, *CPU, "--out"), ["z.csv"]),
        "export": (("export", "--load", trunk, "--out"), ["z.onnx"]),
        "match": (("match", "--load", dense, image, image, *CPU, "--out"), ["z.flo", "z.png"]),
        "report": (("report", trunk.parent / "run", *CPU, "--out"), ["z.html"]),
        "check": (("check", stripes, "--sheet"), ["z.png"]),
    }


def write_users_file(path):
    """What a user would really keep under that name."""
    if path.suffix == ".npy":
        np.save(path, np.ones((1, 32), np.float32))
    elif path.suffix == ".png":
        Image.new("RGB", (8, 8)).save(path)
    else:
        path.write_bytes(b"PIEH" + np.ones(4, "<i4").tobytes() if path.suffix == ".flo" else b"")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["embed", "predict", "export", "match", "report", "check"])
def test_only_a_commands_own_files_are_replaced_and_keep_their_permissions(tacit, commands, name):
    command, files = commands[name]
    tacit.run(*command, files[0])
    for file in files:
        (tacit.folder / file).chmod(0o600)
    tacit.run(*command, files[0])
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in tacit.folder.iterdir()} == dict.fromkeys(
        files, 0o600
    )

    ours = contents(tacit.folder)
    for theirs in ([files[0]], [files[-1]], files):
        for file in theirs:
            write_users_file(tacit.folder / file)
        before = contents(tacit.folder)
        assert "did not write it" in tacit.refusal(*command, files[0])
        assert contents(tacit.folder) == before
        for file in theirs:
            (tacit.folder / file).write_bytes(ours[file])

    (tacit.folder / files[0]).unlink()
    os.mkfifo(tacit.folder / files[0])
    assert "not an ordinary file" in tacit.refusal(*command, files[0])


def test_a_link_is_followed_and_a_marked_picture_is_a_valid_png(tacit, commands):
    command, _ = commands["check"]
    tacit.run(*command, "real.png")
    (tacit.folder / "z.png").symlink_to("real.png")
    first = (tacit.folder / "real.png").read_bytes()
    tacit.run(*command, "z.png", "--seed", 1)
    assert (tacit.folder / "z.png").is_symlink() and (tacit.folder / "real.png").read_bytes() != first
    assert Image.open(tacit.folder / "z.png").text == {"Software": "tacit check"}


def is_locked(path):
    """Asks without taking the lock, which would turn its rightful owner away."""
    query = struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 0, 0, 0)  # A struct flock for the whole file.
    with open(path) as file:
        return struct.unpack_from("h", fcntl.fcntl(file, fcntl.F_OFD_GETLK, query)) != (fcntl.F_UNLCK,)


@pytest.mark.parametrize("name", ["embed", "predict"])
def test_a_second_command_with_the_same_output_is_refused_until_the_first_has_gone(tacit, commands, stripes, name):
    command, files = commands[name]
    slow = tacit.command(*command, files[0], "--data", stripes, "--device", "reference", "--image-size", 200)
    with subprocess.Popen(slow, cwd=tacit.folder, stderr=subprocess.DEVNULL) as first:
        try:
            draft = tacit.folder / f"{files[0]}.tacit-partial"
            wait_until(lambda: draft.exists() and is_locked(draft), first)
            first.send_signal(signal.SIGSTOP)
            assert "being written by another command" in tacit.refusal(*command, files[0])
        finally:
            first.kill()
    tacit.run(*command, files[0])
    assert contents(tacit.folder).keys() == set(files)


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("renames", [1, 2])
def test_a_kill_at_any_rename_leaves_no_pair_that_disagrees_and_the_retry_works(
    tacit, trunk, stripes, earlier, renames
):
    embed = ("embed", "--load", trunk, "--out", "z.npy", *CPU, "--data")
    if earlier:
        tacit.run(*embed, stripes / "val")
    tacit.env = at_rename(tacit, f"if (++count == {renames}) std::raise(SIGKILL);")
    tacit.run(*embed, stripes / "train", status=-signal.SIGKILL)
    assert not (tacit.folder / "z.npy").exists()
    tacit.env = {}
    tacit.run(*embed, stripes / "train")
    assert len(np.load(tacit.folder / "z.npy")) == len(rows_of(tacit.folder / "z.csv")) == 72


@pytest.mark.parametrize("more", [(), ("--json",), ("--ranks", 2)], ids=str)
def test_a_result_that_cannot_be_written_is_a_failure(tacit, trunk, stripes, more):
    image = stripes / "val/flat/0.png"
    for command in (("search", image, "--data", stripes), ("predict", "--data", image, "--labeled", stripes)):
        with open("/dev/full", "w") as full:
            words = tacit.command(*command, "--load", trunk, *CPU, *more)
            done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
        assert done.returncode == 1 and "cannot write" in done.stderr


def test_every_image_of_a_folder_gets_a_row(tacit, trunk, stripes):
    shutil.copytree(stripes, tacit.folder / "data")
    shutil.copytree(stripes / "val/flat", tacit.folder / "data/test")
    flags = ("--load", trunk, "--data", "data", *CPU)
    result = tacit.json("predict", *flags, "--labeled", stripes)
    assert (result["rows"], result["skipped"]) == (100, 0) and "data/test/" in result["predictions"][-1]["path"]
    assert tacit.json("embed", *flags, "--out", "z.npy")["rows"] == 100
    found = tacit.json("search", *flags, "data/val/flat/0.png", "--top-k", 1)["neighbours"]
    assert [row["path"] for row in found] == ["data/test/0.png"]
