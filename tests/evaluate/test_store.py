"""The store of features: what it saves, and that no change, damage, kill or rival makes an answer wrong."""

import os
import re
import shutil
import signal
import subprocess
import time
import zipfile

import numpy as np
import pytest
from conftest import CPU
from PIL import Image
from safetensors.numpy import load_file, save_file

SETTLED = 3.1  # Seconds after which a file's times are trusted.


@pytest.fixture
def store(tacit):
    tacit.env = {"TACIT_STORE": str(tacit.folder / "store"), "TACIT_STORE_MIB": "100"}
    return tacit.folder / "store"


@pytest.fixture
def data(tacit, stripes):
    return shutil.copytree(stripes, tacit.folder / "data")


def reused(done):
    return sum(map(int, re.findall(r"store +has the features of (\d+)", done.stderr)))


def search(tacit, weights, *more, data="data", query="data/val/flat/0.png", **options):
    return tacit.run("search", "--load", weights, "--data", data, query, "--top-k", 500, *CPU, *more, **options)


def cosines(done):
    return {line.split(",")[1]: float(line.split(",")[2]) for line in done.stdout.splitlines()[1:]}


def cells(done):
    """Batches of other sizes may round a number otherwise."""
    return [float(cell) if re.fullmatch(r"[\d.]+", cell) else cell for cell in re.split(r"[,\n]", done.stdout)]


def check_fresh(tacit, weights, *more, ranks=1, **where):
    """Returns how many features came from the store, once the answer has proved to be that without it."""
    done = search(tacit, weights, *more, ranks=ranks, **where)
    assert cosines(done) == pytest.approx(cosines(search(tacit, weights, *more, "--no-store", **where)), abs=1e-5)
    return reused(done)


def noise(folder, count, seed=0):
    folder.mkdir()
    for i, pixels in enumerate(np.random.default_rng(seed).integers(0, 256, (count, 8, 8, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{i}.bmp")


def size_of(store):
    return sum(file.stat().st_size for file in store.iterdir())


def test_every_command_reuses_what_another_has_computed(tacit, store, stripes, trunk):
    tacit.run("audit", stripes, "--load", trunk, *CPU)
    assert store.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in store.iterdir()} == {0o600}
    for images, *command in [
        (93, "audit", stripes),
        (93, "knn", "--data", stripes, "--json"),
        (93, "predict", "--data", stripes / "val", "--labeled", stripes / "train"),
        (94, "search", "--data", stripes, stripes / "val/flat/0.png"),
        (72, "select", "--data", stripes, "--count", 5),
    ]:
        with_it, without = (tacit.run(*command, "--load", trunk, *CPU, *more) for more in ((), ("--no-store",)))
        assert (reused(with_it), reused(without)) == (images, 0)
        assert cells(with_it) == pytest.approx(cells(without), abs=1e-5)

    probe = ("probe", "--fast", "--load", trunk, "--data", stripes, "--json", *CPU)
    assert reused(tacit.run(*probe, "--logdir", "probe")) == 93
    with_it, without = (
        tacit.run("predict", "--load", "probe", "--data", stripes, *CPU, *more) for more in ((), ("--no-store",))
    )
    assert reused(with_it) == 93 and cells(with_it) == pytest.approx(cells(without), abs=1e-5)
    assert check_fresh(tacit, "probe", data=stripes, query=stripes / "val/flat/0.png") == 94


def test_only_new_and_changed_files_are_embedded(tacit, store, data, trunk):
    for name, source in (("a", "flat"), ("b", "upright")):
        Image.open(data / f"train/{source}/0.png").resize((30, 30)).save(tacit.folder / f"{name}.bmp")
    shutil.copy(tacit.folder / "a.bmp", changed := data / "train/flat/changed.bmp")
    time.sleep(SETTLED)
    assert [check_fresh(tacit, trunk) for _ in range(2)] == [1, 95]  # The query is one of the images.

    # The same inode, size and modification time, as `cp -p` or `rsync --inplace` may leave them.
    before = changed.stat()
    changed.write_bytes((tacit.folder / "b.bmp").read_bytes())
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    Image.effect_noise((40, 40), 50).save(data / "train/flat/new.png")
    (data / "train/flat/1.jpg").unlink()
    (data / "train/flat/2.png").rename(data / "train/upright/moved.png")
    time.sleep(SETTLED)
    assert [check_fresh(tacit, trunk) for _ in range(2)] == [93, 95]

    for name in "aba":  # Within one tick of a coarse clock.
        changed.write_bytes((tacit.folder / f"{name}.bmp").read_bytes())
        assert check_fresh(tacit, trunk) == 95


def test_an_archive_and_a_copy_have_the_same_features(tacit, store, data, trunk):
    search(tacit, trunk)
    with zipfile.ZipFile(tacit.folder / "data.zip", "w") as archive:
        for file in data.rglob("*.*"):
            archive.write(file, file.relative_to(data))
    time.sleep(SETTLED)
    assert [check_fresh(tacit, trunk, data="data.zip") for _ in range(2)] == [94, 94]


def test_other_weights_and_other_views_have_their_own_features(tacit, store, data, trunk):
    weights = shutil.copy(trunk, tacit.folder / "weights.safetensors")
    search(tacit, weights)
    for flags in (
        ("--image-size", 24),
        ("--pixel-statistics", "cifar10"),
        ("--resize-options", "filter=bicubic"),
        ("--bands", "3,2,1"),
    ):
        assert check_fresh(tacit, weights, *flags) == 1
    tensors = load_file(weights)
    tensors["bn1.running_mean"] += 0.5
    save_file(tensors, weights)
    assert check_fresh(tacit, weights, "--image-size", 24) == 1


def test_ranks_share_the_store(tacit, store, data, trunk):
    search(tacit, trunk, data="data/train/slanted", ranks=2)
    assert [check_fresh(tacit, trunk, ranks=ranks) for ranks in (3, 2, 1)] == [26, 94, 94]


def test_a_few_unreadable_images_among_stored_ones_are_still_a_few(tacit, store, data, trunk):
    noise(data / "train/noise", 100)
    for i in range(12):
        (data / f"train/flat/broken{i}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes([i]) * 40)
    assert [check_fresh(tacit, trunk) for _ in range(2)] == [1, 194]


@pytest.mark.parametrize("damage", ["flip", "cut", "empty", "zeros"])
def test_a_damaged_store_is_mended(tacit, store, data, trunk, damage):
    search(tacit, trunk)
    for file in store.iterdir():
        held = np.fromfile(file, np.uint8)
        held[:: 997 if damage == "flip" else 1] ^= 1 if damage == "flip" else held if damage == "zeros" else 0
        held[: {"cut": len(held) * 2 // 3, "empty": 0}.get(damage, len(held))].tofile(file)
    assert check_fresh(tacit, trunk) < 94
    assert check_fresh(tacit, trunk) == 94


def test_the_least_recently_used_go_at_the_limit(tacit, store, trunk):
    """An image takes some 200 bytes, so two sets fit, and three do not."""
    tacit.env["TACIT_STORE_MIB"] = "1"
    store.mkdir()
    (store / "notes.txt").write_text("mine")
    for seed, name in enumerate("abc"):
        noise(tacit.folder / name, 2400, seed)
    time.sleep(SETTLED)
    found = [reused(search(tacit, trunk, data=name, query=f"{name}/0.bmp")) for name in "abacac"]
    assert found == [1, 1, 2401, 1, 2401, 2401]
    assert size_of(store) <= 2**20 + 4 and (store / "notes.txt").read_text() == "mine"
    assert check_fresh(tacit, trunk, data="b", query="b/0.bmp") < 2401


def test_a_set_beyond_the_limit_keeps_what_fits(tacit, store, trunk):
    tacit.env["TACIT_STORE_MIB"] = "1"
    noise(tacit.folder / "large", 8000)
    where = {"data": "large", "query": "large/0.bmp"}
    assert search(tacit, trunk, **where).stderr.count("is at its limit of 1 MiB") == 1
    assert 4000 < check_fresh(tacit, trunk, **where) < 8000 and size_of(store) <= 2**20


def test_many_small_additions_are_merged(tacit, store, data, trunk):
    for i in range(24):
        search(tacit, trunk, data=next(data.glob(f"train/flat/{i}.*")))
    kinds = [file.name.split("-")[0] for file in store.iterdir()]
    assert max(map(kinds.count, kinds)) <= 16
    assert check_fresh(tacit, trunk, data="data/train/flat") == 25


def test_it_survives_a_kill_and_commands_at_once(tacit, store, trunk):
    tacit.env["TACIT_STORE_MIB"] = "2"  # Its segments are then small, and the first comes early.
    noise(tacit.folder / "large", 4000)
    command = tacit.command("search", "--load", trunk, "--data", "large", "large/0.bmp", "--top-k", 500, *CPU)

    def start(*more):
        return subprocess.Popen(
            [*command, *more], cwd=tacit.folder, env=os.environ | tacit.env, stdout=subprocess.PIPE, text=True
        )

    with start("--batch", "1") as victim:
        while not store.exists() or not any(file.stat().st_size > 10**5 for file in store.glob("*.tacit-rows")):
            time.sleep(0.002)
        victim.kill()
    assert victim.returncode == -signal.SIGKILL

    tacit.env["TACIT_STORE_MIB"] = "100"
    where = {"data": "large", "query": "large/0.bmp"}
    expected = cosines(search(tacit, trunk, "--no-store", **where))
    for rival in [start() for _ in range(3)]:
        printed = rival.communicate()[0]
        assert rival.returncode == 0
        assert cosines(subprocess.CompletedProcess([], 0, printed)) == pytest.approx(expected, abs=1e-5)
    assert check_fresh(tacit, trunk, **where) == 4001


def test_where_it_lies_and_how_it_is_turned_off(tacit, data, trunk):
    tacit.env = {"TACIT_STORE": "", "TACIT_STORE_MIB": "0", "XDG_CACHE_HOME": str(tacit.folder / "cache")}
    search(tacit, trunk)
    tacit.env["TACIT_STORE_MIB"] = ""
    search(tacit, trunk, "--no-store")
    tacit.run("embed", "--load", trunk, "--data", "data", "--out", "features.npy", *CPU)
    assert not (tacit.folder / "cache").exists()
    search(tacit, trunk)
    assert list(tacit.folder.glob("cache/tacit/features/*.tacit-rows"))

    tacit.env["TACIT_STORE"] = "features.npy/store"
    done = search(tacit, trunk)
    assert done.stderr.count("features.npy/store cannot be written") == 1 and len(cosines(done)) == 92
    tacit.env["TACIT_STORE_MIB"] = "lots"
    assert 'TACIT_STORE_MIB is "lots"' in search(tacit, trunk, status=2).stderr
