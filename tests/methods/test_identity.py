"""tacit identity as a user runs it, with its scores against scikit-learn's."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from sklearn.metrics import average_precision_score, roc_curve

TINY = ("identity", "--device", "cpu", "--threads", 1, "--arch", "resnet18", "--width", 0.0625, "--batch", 16)


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    """Identities two folders deep, each a coarse pattern under noise: 12 to train on, and 10 unseen."""
    root = tmp_path_factory.mktemp("people")
    random = np.random.default_rng(0)
    for split, count in (("seen", 12), ("unseen", 10)):
        for person in range(count):
            folder = root / split / f"group{person % 2}" / f"person{person // 2}"
            folder.mkdir(parents=True)
            pattern = np.kron(random.uniform(90, 170, (4, 2, 3)), np.ones((4, 4, 1)))
            for i in range(1, 3 if (split, person) == ("seen", 0) else 7):
                pixels = pattern + random.normal(0, 30, pattern.shape) + random.normal(0, 15, 3)
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"face_{i:04}.png")
    return root


def embeddings(tacit, folder):
    as_scored = ("--features", "head", "--device", "cpu", "--precision", "fp32")
    tacit.run("embed", "--load", "run", "--data", folder, "--out", "f.npy", *as_scored)
    with open(tacit.folder / "f.csv") as rows:
        return np.load(tacit.folder / "f.npy").astype(float), [Path(row["path"]) for row in csv.DictReader(rows)]


def cosines(features):
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    return unit @ unit.T


def retrieval(similarity, same, ignored):
    first, precisions = [], []
    for row, matches, skip in zip(similarity, same, ignored, strict=True):
        row, matches = row[~skip], matches[~skip]
        if matches.any():
            first.append(np.argmax(matches[np.argsort(-row)]))
            precisions.append(average_precision_score(matches, row))
    return {f"rank{k}": 100 * np.mean(np.array(first) < k) for k in (1, 5, 10)} | {"map": 100 * np.mean(precisions)}


def verification(similarity, same, folds):
    accuracies = []
    for fold in range(folds.max() + 1):
        seen = np.sort(similarity[folds != fold])[::-1]
        thresholds = np.concatenate([[2], (seen[1:] + seen[:-1]) / 2, [-2]])
        right = (similarity > thresholds[:, None]) == same
        accuracies.append(right[right[:, folds != fold].sum(1).argmax(), folds == fold].mean())
    false, true, _ = roc_curve(same, similarity, drop_intermediate=False)
    rates = {f"tar_at_far_1e-{n}": 100 * true[false <= 10.0**-n].max() for n in (1, 2)}
    return rates | {"verification": 100 * np.mean(accuracies)}


def assert_scores(actual, expected):
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=0.0051)


def test_scores_agree_with_scikit_learn(tacit, people):
    unseen = people / "unseen"
    flags = ("--scale", 10, "--lr", 0.02, "--epochs", 10, "--no-flip", "--precision", "fp32")
    trained = tacit.json(*TINY, "--data", people / "seen", "--val", unseen, "--logdir", "run", *flags)
    features, paths = embeddings(tacit, unseen)
    names = np.array([str(path.parent.relative_to(unseen)) for path in paths])
    same, similarity = names[:, None] == names, cosines(features)
    assert_scores(trained, retrieval(similarity, same, np.eye(len(paths), dtype=bool)))
    assert trained["map_untrained"] < trained["map"] < 100

    # Lists with cameras. The labels have gaps, and one identity's gallery images all share its query's camera.
    labels = 7 * np.unique(names, return_inverse=True)[1]
    cameras = np.where(labels == 0, 0, np.arange(len(paths)) % 3)
    asks = np.arange(len(paths)) % 6 < 2
    rows = list(zip(paths, labels, cameras, asks, strict=True))
    (tacit.folder / "query.txt").write_text("".join(f"{p} {n} c{c}\n" for p, n, c, ask in rows if ask))
    (tacit.folder / "gallery.csv").write_text(
        "camera,path,pid\n" + "".join(f"{c},{p},{n}\n" for p, n, c, ask in rows if not ask)
    )
    evaluate = ("eval", "--load", "run", "--device", "cpu", "--precision", "fp32", "--threads", 1)
    part = np.ix_(asks, ~asks)
    assert_scores(
        tacit.json(*evaluate, "--val", "gallery.csv", "--query", "query.txt", ranks=2),
        retrieval(similarity[part], same[part], (same & (cameras[:, None] == cameras))[part]),
    )

    # Pairs in LFW's form, on the mean of each embedding and its mirror image's.
    for path in paths:
        mirrored = tacit.folder / "mirrored" / path.relative_to(unseen)
        mirrored.parent.mkdir(parents=True, exist_ok=True)
        ImageOps.mirror(Image.open(path)).save(mirrored)
    similarity = cosines(features + embeddings(tacit, "mirrored")[0])
    random = np.random.default_rng(1)
    kinds = [random.permutation(np.argwhere(np.triu(kind, 1)))[:120].reshape(10, 12, 2) for kind in (same, ~same)]
    first, second = np.concatenate(kinds, axis=1).reshape(-1, 2).T
    lines = [
        f"{names[a]}\t{a % 6 + 1}\t" + ("" if same[a, b] else f"{names[b]}\t") + f"{b % 6 + 1}\n"
        for a, b in zip(first, second, strict=True)
    ]
    (tacit.folder / "pairs.txt").write_text("10\t12\n" + "".join(lines))
    expected = verification(similarity[first, second], same[first, second], np.arange(240) // 24)
    assert_scores(tacit.json(*evaluate, "--pairs", "pairs.txt", "--mirror"), expected)

    by_path = [f"{paths[a]} {paths[b]} {int(same[a, b])}\r\n" for a, b in zip(first, second, strict=True)]
    (tacit.folder / "paths.txt").write_text("\ufeff" + "".join(by_path))
    assert_scores(tacit.json(*evaluate, "--pairs", "paths.txt", "--mirror"), expected)


MIX = ("--loss", "arcface,triplet:0.5,centre:0.1,focal", "--scale", 8, "--dropout", 0.2, "--no-score")


def test_a_run_resumes_to_the_same_bytes(tacit, people):
    run = (*TINY, "--data", people / "seen", *MIX, "--optimizer", "adam", "--schedule", "exponential", "--epochs", 2)
    assert "left out 1 identities with fewer than 4 images" in tacit.run(*run, "--logdir", "whole").stderr
    tacit.run(*run, "--logdir", "parts", "--max-steps", 3)
    tacit.run(*run, "--logdir", "parts", "--val", people / "unseen")
    whole, parts = ((tacit.folder / name / "latest.safetensors").read_bytes() for name in ("whole", "parts"))
    assert whole == parts
    columns = (tacit.folder / "whole/metrics.csv").read_text().splitlines()[0].split(",")
    assert {"arcface", "triplet", "centre", "focal", "positive_distance"} <= set(columns)


def test_eval_finds_the_validation_split_of_the_runs_data(tacit, people):
    (tacit.folder / "set").mkdir()
    for split, source in (("train", "seen"), ("val", "unseen")):
        (tacit.folder / "set" / split).symlink_to(people / source)
    tacit.run(*TINY, "--data", "set", "--epochs", 1, "--logdir", "run")
    evaluate = ("eval", "--load", "run", "--device", "cpu", "--threads", 1)
    assert tacit.json(*evaluate) == tacit.json(*evaluate, "--val", "set/val")


def test_ranks_and_sharding_do_not_change_a_run(tacit, people):
    run = (*TINY, "--data", people / "seen", *MIX, "--device", "reference")
    tacit.run(*run, "--logdir", "one", "--max-steps", 3)
    tacit.run(*run, "--logdir", "two", "--max-steps", 2, "--shard-classes", ranks=2)
    tacit.run(*run, "--logdir", "two", "--max-steps", 3)
    one, two = (load_file(tacit.folder / name / "latest.safetensors") for name in ("one", "two"))
    assert one.keys() == two.keys() and one["encoder.classifier.weight"].shape[0] == 11
    for name, array in one.items():
        assert np.linalg.norm(two[name] - array) <= 1e-9 * np.linalg.norm(array) + 1e-12, name


def test_a_group_at_rate_zero_stays(tacit, people):
    run = (*TINY, "--data", people / "seen", "--no-score", "--max-steps", 2)
    tacit.run(*run, "--logdir", "first")
    tacit.run(*run, "--logdir", "second", "--init", "first", "--trunk-rate", 0)
    first, second = (load_file(tacit.folder / name / "latest.safetensors") for name in ("first", "second"))
    moved = {name.split(".")[1] for name in first if name.startswith("encoder.") and name.endswith(".weight")
             if not np.array_equal(first[name], second[name])}  # fmt: skip
    assert moved == {"embedding", "classifier"}


def test_bad_input_is_named(tacit, people):
    seen, unseen = people / "seen", people / "unseen"
    face = seen / "group1/person0/face_0001.png"
    files = {
        "missing.txt": f"{face} ann\n\n{seen}/gone.png bob\n",
        "malformed.txt": f"{face} ann\nnonsense bob\n",
        "alone.txt": f"{face} ann 1\n{face} ann 2\n",
        "unknown.txt": "group0/person0 1 2\ngroup0/person0 1 99\n",
        "short.txt": "10 2\ngroup0/person0 1 2\n",
    }
    for name, text in files.items():
        (tacit.folder / name).write_text(text)
    for flags, message in (
        (("--data", "missing.txt"), "missing.txt, line 3: cannot find"),
        (("--data", "malformed.txt"), "malformed.txt, line 2"),
        (("--data", "alone.txt"), "--data has 1 identities"),
        (("--val", unseen, "--pairs", "unknown.txt"), "unknown.txt, line 2: --val has no image 99"),
        (("--val", unseen, "--pairs", "short.txt"), "cut short"),
        (("--val", unseen, "--query", "alone.txt"), "Give them the same names"),
        (("--pairs", "short.txt"), "need --val"),
        (("--loss", "cosfase"), '--loss names "cosfase"'),
        (("--loss", "softmax:much"), "softmax's weight"),
        (("--loss", "centre"), "keeps identities apart"),
        (("--loss", "sphereface", "--margin", 0.5), "1, 2, 3 or 4"),
        (("--loss", "triplet", "--batch", 18), "Use --batch 16"),
        (("--drop-epochs", 3), "needs --schedule"),
    ):
        assert message in tacit.refusal(*TINY, "--data", seen, *flags)
    assert not (tacit.folder / "runs").exists()
