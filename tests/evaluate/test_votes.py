"""A vote suits its voters: uneven classes, one label a class, or labels on the validation images alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import CPU
from runs import rows_of


@pytest.fixture
def uneven(tacit, stripes):
    """24, 3 and 1 labelled images."""
    for name, count in {"flat": 24, "slanted": 3, "upright": 1}.items():
        (tacit.folder / "uneven" / name).mkdir(parents=True)
        for path in sorted((stripes / "train" / name).iterdir())[:count]:
            shutil.copy(path, tacit.folder / "uneven" / name)
    return "uneven"


def features_and_classes(tacit, trunk, data):
    tacit.run("embed", "--load", trunk, "--data", data, "--out", "f.npy", *CPU)
    features = np.load(tacit.folder / "f.npy").astype(float)
    classes = np.array([Path(row["path"]).parent.name for row in rows_of(tacit.folder / "f.csv")])
    return features / np.linalg.norm(features, axis=1, keepdims=True), classes


@pytest.mark.parametrize("k", [None, 6])
def test_a_class_gains_nothing_by_its_size(tacit, trunk, stripes, uneven, k):
    voters, labels = features_and_classes(tacit, trunk, uneven)
    queries, truth = features_and_classes(tacit, trunk, stripes / "val")
    weights = np.exp(queries @ voters.T / 0.1)
    if k:
        weights *= weights >= np.sort(weights)[:, -k, None]
    names = np.unique(labels)
    votes = np.stack([weights[:, labels == name].mean(1) for name in names], 1)

    flags = ("--load", trunk, *CPU, *(("--top-k", k) if k else ()))
    predictions = tacit.json("predict", "--labeled", uneven, "--data", stripes / "val", *flags)["predictions"]
    assert [row["class"] for row in predictions] == list(names[votes.argmax(1)])
    assert [row["confidence"] for row in predictions] == pytest.approx(votes.max(1) / votes.sum(1), abs=1e-4)
    top1 = tacit.json("knn", "--data", uneven, "--val", stripes / "val", *flags)["knn_top1"]
    assert top1 == round(100 * np.mean(names[votes.argmax(1)] == truth), 2) > 60


def test_an_unreadable_file_does_not_count_towards_its_class(tacit, trunk, stripes, uneven):
    command = ("predict", "--labeled", uneven, "--data", stripes / "val", "--load", trunk, *CPU)
    expected = tacit.json(*command)["predictions"]
    (tacit.folder / uneven / "upright/z.png").write_text("no image")
    assert tacit.json(*command)["predictions"] == expected


def test_a_plain_majority_of_a_small_set_is_not_a_vote_of_everyone(tacit, trunk, stripes):
    result = tacit.json("knn", "--load", trunk, "--data", stripes, "--majority", *CPU)
    assert result["k"] == 12 and result["knn_top1"] > 60


def test_with_five_classes_or_fewer_every_class_is_in_the_top_five(tacit, stripes, uneven):
    result = tacit.json("paws", "--data", stripes / "train", "--labeled", uneven, *tacit.TINY[:8], "--steps", 1, *CPU)
    assert result["top1"] < 100 == result["top5"] == result["top5_untrained"]


def test_a_labelled_validation_set_is_scored_alone_where_the_data_has_no_labels(tacit, trunk, stripes):
    data, val = stripes / "train/flat", stripes / "val"
    alone = tacit.json("knn", "--load", trunk, "--data", val, *CPU)["knn_top1"]
    assert tacit.json("knn", "--load", trunk, "--data", data, "--val", val, *CPU)["knn_top1"] == alone
    result = tacit.json("train", "--data", data, "--init", trunk, "--val", val, "--steps", 2, "--logdir", "run", *CPU)
    assert result["knn_top1_untrained"] == alone
    assert tacit.json("eval", "--load", "run", *CPU)["knn_top1"] == result["knn_top1"]
