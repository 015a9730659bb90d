"""Commands that follow one another: nothing is stranded, overwritten or scored on other labels."""

import json
import shutil

NETWORK = ("--arch", "resnet18", "--width", 0.0625, "--image-size", 16)
QUICK = ("--device", "cpu", "--threads", 1, "--no-score", "--steps", 3)
PAWS = ("paws", *QUICK, *NETWORK, "--batch", 8, "--labels-per-class", 2)


def test_a_run_resumes_without_the_run_that_it_started_from(tacit, stripes):
    tacit.run(*PAWS, "--data", stripes, "--logdir", "source")
    stages = {
        "finetune": (("finetune",), "--load"),
        "neighbours": (("paws", "--sel", "snn_fine_tune"), "--load"),
        "moco": (("moco", "--data", stripes, "--image-size", 16), "--init"),
    }
    for name, (command, flag) in stages.items():
        tacit.run(*command, *QUICK, flag, "source", "--logdir", name, "--max-steps", 1)
    assert "other labelled images" in tacit.refusal("finetune", *QUICK, "--load", "source", "--seed", 1)
    shutil.rmtree(tacit.folder / "source")
    for name, (command, _) in stages.items():
        assert tacit.json(*command, *QUICK, "--logdir", name)["step"] == 3
    assert json.loads((tacit.folder / "moco/config.json").read_text())["init"].endswith("source")


def test_runs_among_the_classes_are_no_class(tacit, stripes):
    shutil.copytree(stripes / "val", tacit.folder, dirs_exist_ok=True)
    tacit.run(*PAWS, "--data", ".", "--max-steps", 1)
    assert "resumed at step 1" in tacit.run(*PAWS, "--data", ".").stderr


def test_other_validation_classes_do_not_make_another_run(tacit, stripes):
    shutil.copytree(stripes / "val", tacit.folder / "val")
    (tacit.folder / "val/flat").rename(tacit.folder / "val/askew")
    run = tacit.tiny(stripes / "train", "run", "--no-score")
    tacit.run(*run, "--max-steps", 1)
    assert "resumed at step 1" in tacit.run(*run, "--max-steps", 2, "--val", "val").stderr

    (tacit.folder / "mine.npy").write_text("precious")
    assert "did not write it" in tacit.refusal("embed", "--load", "run", "--data", "val", "--out", "mine.npy")
    labels = "".join(f"{path},{path.parent.name},1\n" for path in sorted((stripes / "val").glob("*/*")))
    (tacit.folder / "classes.csv").write_text("path,class,confidence\n" + labels)
    flags = ("--load", "run", "--data", "val", "--labeled", "classes.csv", "--out", "classes.csv")
    assert "is an input of this command" in tacit.refusal("predict", *flags)
