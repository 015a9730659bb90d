"""Ranks change only the speed, all see the same data, and a run resumes only on the data that it began with."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, CPU
from PIL import Image
from runs import column, latest, rows_of, wait_for_rows


def paws(tacit, data, *more):
    return ("paws", "--data", data, "--labels-per-class", 4, *tacit.TINY[:8], "--steps", 4, "--no-score", *CPU, *more)


def test_paws_has_the_same_defaults_on_any_ranks_and_resumes_on_others(tacit, stripes):
    tacit.run(*paws(tacit, stripes, "--logdir", "one"))
    tacit.run(*paws(tacit, stripes, "--logdir", "four"), ranks=4)
    assert column(tacit, "four", "loss")[:2] == pytest.approx(column(tacit, "one", "loss")[:2], rel=1e-3)

    tacit.run(*paws(tacit, stripes, "--max-steps", 1))
    assert "resumed at step 1" in tacit.run(*paws(tacit, stripes), ranks=2).stderr
    assert len(list((tacit.folder / "runs").iterdir())) == 1
    assert "--support-images 4" in tacit.refusal(*paws(tacit, stripes, "--support-images", 3), ranks=2)


def test_python_takes_up_a_runs_shards(tacit, stripes):
    tacit.run(*paws(tacit, stripes, "--logdir", "run", "--shards", 2, "--max-steps", 2), ranks=2)
    script = f"""import tacit
result = tacit.train("paws", data="{stripes}", labels_per_class=4, arch="resnet18", width=0.0625, image_size=16,
                     batch=16, steps=4, no_score=True, device="cpu", threads=1, logdir="run")
print(result.step, result.verdict)"""
    env = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tacit.folder, env=env) == b"4 undecided\n"


def test_train_chooses_the_same_on_any_ranks(tacit, stripes):
    for ranks in (1, 2):
        flags = ("--init", "none", "--minutes", 0.02, "--max-steps", 1, "--logdir", ranks)
        tacit.run("train", stripes, *flags, *CPU, ranks=ranks)
    one, two = (json.loads((tacit.folder / run / "config.json").read_text()) for run in "12")
    assert {key for key in one if one[key] != two[key]} <= {"steps", "epochs"}  # What the minutes come to.


@pytest.fixture
def copies(tacit, stripes):
    """Two machines' folders. One file differs, in a place that no sample of 33 would read."""
    for host in "ab":
        shutil.copytree(stripes, tacit.folder / host / "data")
    shutil.copy(stripes / "train/flat/3.jpg", tacit.folder / "b/data/train/flat/1.jpg")


@pytest.mark.parametrize(
    "command",
    [
        ("embed", "--data", "data", "--out", "f.npy"),
        ("predict", "--data", "data/val", "--labeled", "data/train"),
        ("knn", "--data", "data"),
        ("search", "--data", "data", "data/val/flat/0.png"),
        ("eval", "--labeled", "data/val", "--val", "data/train"),
        ("probe", "--fast", "--data", "data"),
        ("finetune", "--data", "data/val", "--val", "data/train"),
    ],
    ids=lambda command: command[0],
)
def test_ranks_whose_copies_differ_are_refused(tacit, trunk, copies, command):
    each = [("-n", "1", "--wdir", host, *tacit.command(*command, "--load", trunk, *CPU)) for host in "ab"]
    words = ["mpirun", "--allow-run-as-root", "--oversubscribe", *each[0], ":", *each[1]]
    done = subprocess.run(words, cwd=tacit.folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "holds other images than on rank 0" in done.stderr and not done.stdout


def test_a_faithful_copy_resumes_and_an_edit_of_any_file_is_refused(tacit):
    (tacit.folder / "data").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (70, 16, 16, 3), np.uint8)
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tacit.folder / f"data/{i:02}.bmp")
    tacit.run(*tacit.tiny("data", "run", "--max-steps", 1))
    shutil.copytree(tacit.folder / "data", tacit.folder / "copy", copy_function=shutil.copyfile)
    assert "resumed" in tacit.run(*tacit.tiny("copy", "run", "--max-steps", 2)).stderr

    saved = latest(tacit, "run")
    pixels[1, 8, 8] ^= 1  # Its size stays.
    Image.fromarray(pixels[1]).save(tacit.folder / "copy/01.bmp")
    assert "before some were changed" in tacit.refusal(*tacit.tiny("copy", "run", "--max-steps", 3))
    assert latest(tacit, "run") == saved


def test_a_score_stays_with_its_set(tacit, stripes):
    def scored_on(val):
        return tacit.json(*tacit.tiny(stripes / "train", "run", "--steps", 2, "--val", val))["knn_top1"]

    def logged(name):
        return [(row["step"], round(float(row["value"]), 2)) for row in rows_of(tacit.folder / "run" / name)]

    first = scored_on(stripes / "val")
    shutil.copytree(stripes / "val", tacit.folder / "moved")
    assert scored_on("moved") == first and len(logged("scores.csv")) == 2
    second = scored_on(stripes / "train")
    assert second != first and logged("scores.csv") == [("2", second)] and logged("scores-1.csv")[1] == ("2", first)
    for name, val in (("scored-on.json", stripes / "train"), ("scored-on-1.json", tacit.folder / "moved")):
        assert json.loads((tacit.folder / "run" / name).read_text())["val"] == str(val)
    tacit.run("report", "run", *CPU)
    assert f"knn_top1<b>{second:.1f}</b>" in (tacit.folder / "run/report.html").read_text()


def test_a_launcher_whose_count_is_not_mpis_is_refused(tacit, stripes):
    tacit.env = {"SLURM_STEP_NUM_TASKS": "4"}
    assert "srun --mpi=pmix" in tacit.refusal(*tacit.tiny(stripes, "run"))
    assert not (tacit.folder / "run").exists()


# ---- Two hosts ----


def ip(*words):
    return subprocess.run(["ip", *words], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def hosts(tacit):
    """Two network namespaces, joined by one link. They share a host name, so rank 0's leads rank 1 nowhere.
    Gives the words that start the job script on the first, and those that cut the link."""
    names = [f"tacit-{os.getpid()}-{i}" for i in (1, 2)]
    try:
        ip("netns", "add", names[0])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("network namespaces cannot be made here")
    try:
        ip("netns", "add", names[1])
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        for i, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"192.0.2.{i}/24", "dev", "wire")
            for link in ("lo", "wire"):
                ip("-n", name, "link", "set", link, "up")
        agent = tacit.folder / "agent"
        # Open MPI 5, whose daemon is prted, cannot itself run on two machines of one name.
        agent.write_text(f"""#!/bin/sh
shift
case "$*" in *prted*) rename="hostname second;" ;; esac
exec ip netns exec {names[1]} unshare --uts sh -c "$rename $*"
""")
        agent.chmod(0o755)
        (tacit.folder / "hosts").write_text("192.0.2.1 slots=1\n192.0.2.2 slots=1\n")
        tacit.env = {
            "RANKS": "2",
            "HOSTFILE": "hosts",
            "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_plm_rsh_agent": str(agent),
            "PRTE_MCA_plm_ssh_agent": str(agent),
        }
        script = Path(__file__).parents[2] / "examples/jobs/mpirun.sh"
        yield ("ip", "netns", "exec", names[0], script), ("-n", names[1], "link", "set", "wire", "down")
    finally:
        for name in names:
            pids = subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True).stdout.split()
            subprocess.run(["sh", "-c", f"kill -KILL {' '.join(pids)}; ip netns delete {name}"], capture_output=True)


def test_two_hosts_train_as_one_does_and_a_cut_link_ends_the_job(tacit, stripes, hosts):
    job, cut = hosts
    command = tacit.tiny(stripes, "run", "--epochs", 10**5, "--precision", "fp32", "--no-score", "--rank-timeout", 4)
    with (
        open(tacit.folder / "log", "w") as log,
        subprocess.Popen(map(str, (*job, *command)), cwd=tacit.folder, env=os.environ | tacit.env, stderr=log) as run,
    ):
        try:
            wait_for_rows(tacit, run, "run", 3)
            ip(*cut)
            assert run.wait(60) != 0
        finally:
            run.kill()
    said = (tacit.folder / "log").read_text()
    assert "rank 1 has not answered for 4 s" in said and "will not be noticed" not in said

    tacit.env = {}
    tacit.run(*command, "--logdir", "one", "--max-steps", 2)
    assert column(tacit, "run", "loss")[:2] == pytest.approx(column(tacit, "one", "loss"), rel=1e-3)
