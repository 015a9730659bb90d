"""Features in files: `tacit knn` against a plain vote in NumPy, and every command against itself on the images."""

import shutil

import numpy as np
import pytest
from conftest import CPU
from safetensors.numpy import load_file


def store(folder, name, features, labels, header="label"):
    np.save(folder / f"{name}.npy", features)
    (folder / f"{name}.csv").write_text("\n".join([header, *map(str, labels)]) + "\n")


def clusters(rows, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % 4
    return (random.normal(size=(rows, 9)) + np.eye(4, 9)[labels]).astype(np.float32), labels


def plain_vote(bank, known, queries, wanted, k, temperature):
    unit = [rows.astype(float) / np.linalg.norm(rows.astype(float), axis=1, keepdims=True) for rows in (queries, bank)]
    cosines = unit[0] @ unit[1].T
    if queries is bank:
        np.fill_diagonal(cosines, -np.inf)
    nearest = np.argsort(-cosines, axis=1)[:, :k]
    weights = np.exp((np.take_along_axis(cosines, nearest, 1) - 1) / temperature)
    votes = np.stack([(weights * (known[nearest] == label)).sum(1) for label in range(4)], 1)
    return 100 * (votes.argmax(1) == wanted).mean()


@pytest.mark.parametrize(
    ("k", "temperature", "ranks"), [(1, 0.1, 1), (200, 0.1, 3), (2100, 0.5, 1), (2204, 0.005, 2), (2204, 0.1, 1)]
)
def test_the_vote_is_numpys_over_several_blocks(tacit, k, temperature, ranks):
    (bank, known), (queries, wanted) = clusters(2204, 0), clusters(1100, 1)
    store(tacit.folder, "bank", bank, known)
    store(tacit.folder, "asked", np.asfortranarray(queries, np.float64), wanted)
    flags = ("knn", "--data", "bank.npy", "--top-k", k, "--temperature", temperature, *CPU)
    expected = plain_vote(bank, known, queries, wanted, k, temperature)
    assert tacit.json(*flags, "--val", "asked.npy", ranks=ranks)["knn_top1"] == pytest.approx(expected, abs=0.006)
    expected = plain_vote(bank, known, bank, known, k, temperature)
    assert tacit.json(*flags, ranks=ranks)["knn_top1"] == pytest.approx(expected, abs=0.006)


def test_a_bank_too_long_to_list_votes_as_numpy_does_at_the_lowest_temperature(tacit):
    (bank, known), (queries, wanted) = clusters(10000, 0), clusters(200, 1)
    store(tacit.folder, "bank", bank, known)
    store(tacit.folder, "asked", queries, wanted)
    flags = ("--data", "bank.npy", "--val", "asked.npy", "--top-k", 10000, "--temperature", 0.005, *CPU)
    expected = plain_vote(bank, known, queries, wanted, 10000, 0.005)
    assert tacit.json("knn", *flags, ranks=2)["knn_top1"] == pytest.approx(expected, abs=0.006)


def test_a_matrix_in_columns_with_rows_removed_is_read_in_pieces(tacit):
    features, labels = clusters(9000, 0)
    store(tacit.folder, "rows", features, labels)
    numbered = [f"{2 * row},{label}" for row, label in enumerate(labels)]
    store(tacit.folder, "columns", np.asfortranarray(features, ">f8"), numbered, "row,label")
    assert tacit.json("knn", "--data", "columns.npy", *CPU, ranks=2) == tacit.json("knn", "--data", "rows.npy", *CPU)


def test_labels_are_read_as_those_of_a_list_are(tacit):
    features, labels = clusters(40, 0)
    store(tacit.folder, "plain", features[:38], labels[:38])
    saved = [f"{row};{label}.0" for row, label in enumerate(labels[:38])] + ["38;-1", "39;nan"]
    store(tacit.folder, "saved", features, saved, "My features\n\nRow;Label")
    assert tacit.json("knn", "--data", "saved.npy", *CPU) == tacit.json("knn", "--data", "plain.npy", *CPU)


def test_columns_are_known_by_their_usual_names_or_by_flags(tacit):
    features, labels = clusters(40, 0)
    store(tacit.folder, "bank", features[:28], labels[:28])
    store(tacit.folder, "asked", features[28:], labels[28:])
    expected = tacit.json("knn", "--data", "bank.npy", "--val", "asked.npy", *CPU)
    split = ["train"] * 28 + ["test"] * 12
    for header, line, *flags in [
        ("filename,Class,split", lambda row: f"x/{row}.jpg,{labels[row]},{split[row]}"),
        ("label,split", lambda row: f"{labels[row]},{split[row].replace('train', '')}"),
        ("path", lambda row: f"C:\\data\\{split[row]}\\{labels[row]}\\{row}.jpg"),
        (
            "label,breed,part",
            lambda row: f"x,{labels[row]},{split[row]}",
            "--label-column",
            "breed",
            "--split-column",
            3,
        ),
    ]:
        store(tacit.folder, "all", features, map(line, range(40)), header)
        assert tacit.json("knn", "--data", "all.npy", *flags, *CPU) == expected


def test_an_empty_line_of_a_lone_column_is_a_row_without_a_label_or_else_a_gap(tacit):
    features, labels = clusters(40, 0)
    store(tacit.folder, "plain", features[2:], labels[2:])
    store(tacit.folder, "missing", features, ["", '""', *labels[2:], ""])
    store(tacit.folder, "spaced", features[2:], [f"{label}\n" for label in labels[2:]])
    plain, *others = (tacit.json("knn", "--data", f"{name}.npy", *CPU) for name in ("plain", "missing", "spaced"))
    assert others == [plain, plain]


def test_another_image_of_the_same_name_is_not_the_query(tacit):
    for name, rows in {"bank": np.eye(3), "asked": np.eye(3) + 0.2}.items():
        store(tacit.folder, name, rows, ["0.png", "1.png", "2.png"], "path")
    found = tacit.json("search", "--data", "bank.npy", "asked.npy", "--top-k", 1, *CPU)["neighbours"]
    assert [row["path"] for row in found] == ["0.png", "1.png", "2.png"]


def test_paths_are_also_taken_from_the_tables_folder(tacit, stripes, trunk):
    shutil.copytree(stripes / "val", tacit.folder / "there/val")
    tacit.folder /= "there"
    tacit.run("embed", "--load", trunk, "--data", "val", "--out", "rows.npy", *CPU)
    tacit.folder = tacit.folder.parent
    found = tacit.json("search", "--data", "there/rows.npy", "there/val/flat", "--top-k", 1, *CPU)["neighbours"]
    assert len(found) == 7 and all((tacit.folder / row["path"]).exists() for row in found)


def test_faint_votes_still_order_the_top_five(tacit):
    """At this temperature all but the nearest class weigh less than the smallest float."""
    store(tacit.folder, "bank", np.eye(8, dtype=np.float32), range(8))
    store(tacit.folder, "asked", np.array([[1, 0, 0, 0, 0, 0, 0, 0.1]], np.float32), [7])
    scores = tacit.json("knn", "--data", "bank.npy", "--val", "asked.npy", "--temperature", 0.005, *CPU)
    assert (scores["knn_top1"], scores["knn_top5"]) == (0, 100)


def test_what_embed_wrote_scores_as_its_images_do(tacit, stripes, trunk):
    for split in ("train", "val"):
        tacit.run("embed", "--load", trunk, "--data", stripes / split, "--out", f"{split}.npy", *CPU)
    stored = tacit.json("knn", "--data", "train.npy", "--val", "val.npy", *CPU)
    assert stored == tacit.json("knn", "--load", trunk, "--data", stripes, *CPU)


def test_files_that_do_not_fit_are_named(tacit):
    features, labels = clusters(8, 0)
    store(tacit.folder, "good", features, labels)
    store(tacit.folder, "short", features, labels[:7])
    store(tacit.folder, "narrow", features[:, :5], labels)
    store(tacit.folder, "flat", features[:, 0], labels)
    store(tacit.folder, "spoilt", np.where(np.arange(8)[:, None] == 6, np.nan, features), labels)
    store(tacit.folder, "unnamed", features, labels, "breed")
    store(tacit.folder, "sorted", features, [f"{7 - row},{label}" for row, label in enumerate(labels)], "row,label")
    store(tacit.folder, "nested", features, [f"{label}/2023/{row}.jpg" for row, label in enumerate(labels)], "path")
    store(tacit.folder, "unsorted", features, [f"photos/{row}.jpg" for row in range(8)], "path")
    np.save(tacit.folder / "alone.npy", features)
    for flags, message in [
        (("short.npy",), "short.npy has 8 rows, and short.csv lists 7"),
        (("good.npy", "--val", "narrow.npy"), "narrow.npy has 5"),
        (("good.npy", "--val", "."), "so --val must too"),
        (("good.npy", "--load", "run"), "--load is for images"),
        (("flat.npy",), "flat.npy holds an array of shape [8]"),
        (("spoilt.npy",), "row 6 of spoilt.npy is not finite"),
        (("unnamed.npy",), "unnamed.csv names no column `label` or `path`"),
        (("sorted.npy",), "sorted.csv, line 3, is out of order"),
        (("nested.npy",), "not in class folders side by side, as 0/2023/0.jpg shows"),
        (("unsorted.npy",), "unsorted.csv names fewer than two classes"),
        (("alone.npy",), "has no alone.csv beside it"),
        (("good.npy", "--val", "unsorted.npy"), "unsorted.csv names no class"),
        (("good.npy", "--label-column", "breed"), "good.csv names no column"),
        (("sorted.npy", "--split-column", "fold"), "sorted.csv has no such column"),
        (("absent.npy",), "cannot read absent.npy"),
    ]:
        assert message in tacit.refusal("knn", "--data", *flags, *CPU)


@pytest.fixture
def embedded(tacit, stripes, trunk):
    for name, images in {"all": stripes, "train": stripes / "train", "val": stripes / "val"}.items():
        tacit.run("embed", "--load", trunk, "--data", images, "--out", f"{name}.npy", *CPU)


def rounded(entries):
    return [{key: pytest.approx(value, abs=1e-4) for key, value in entry.items()} for entry in entries]


def test_the_splits_of_one_file_are_those_of_its_paths(tacit, stripes, trunk, embedded):
    assert tacit.json("knn", "--data", "all.npy", *CPU) == tacit.json("knn", "--load", trunk, "--data", stripes, *CPU)


def test_a_search_of_rows_is_that_of_their_images(tacit, stripes, trunk, embedded):
    queries = [stripes / "val/upright/3.jpg", stripes / "val/flat/0.png"]
    expected = rounded(tacit.json("search", "--load", trunk, "--data", stripes, *queries, *CPU)["neighbours"])
    assert tacit.json("search", "--data", "all.npy", *queries, *CPU, ranks=2)["neighbours"] == expected
    assert tacit.json("search", "--load", trunk, "--data", "all.npy", *queries, *CPU)["neighbours"] == expected
    of_all = tacit.json("search", "--data", "all.npy", "val.npy", *CPU)["neighbours"]
    assert len(of_all) == 210 and of_all[:10] == expected[10:]

    store(tacit.folder, "narrow", *clusters(8, 0))
    for flags, message in [
        (("--data", "train.npy", queries[0]), "is not among the rows of --data"),
        (
            ("--data", "narrow.npy", "--load", trunk, queries[0]),
            "32 features in a row, and narrow.npy has 9",
        ),
    ]:
        assert message in tacit.run("search", *flags, *CPU, status=2).stderr


def test_rows_are_classified_as_their_images_are(tacit, stripes, trunk, embedded):
    def predict(*flags, **options):
        return tacit.json("predict", *flags, *CPU, **options)["predictions"]

    by_vote = rounded(predict("--load", trunk, "--data", stripes / "val", "--labeled", stripes / "train"))
    assert predict("--data", "val.npy", "--labeled", "train.npy", ranks=2) == by_vote
    assert predict("--load", trunk, "--data", stripes / "val", "--labeled", "train.npy") == by_vote
    run = trunk.parent / "run"
    assert predict("--load", run, "--data", "val.npy") == rounded(predict("--load", run, "--data", stripes / "val"))
    assert "Give --labeled" in tacit.refusal("predict", "--data", "val.npy")


def test_a_probe_of_rows_is_that_of_their_images(tacit, stripes, trunk, embedded):
    of_images = tacit.json("probe", "--fast", "--load", trunk, "--data", stripes, "--logdir", "whole", *CPU)
    of_rows = tacit.json(
        "probe", "--fast", "--data", "train.npy", "--val", "val.npy", "--logdir", "layer", *CPU, ranks=2
    )
    assert all(of_rows[key] == pytest.approx(of_images[key], abs=1e-3) for key in ("top1", "train_top1", "lr", "loss"))
    layer, whole = (load_file(tacit.folder / result["checkpoint"]) for result in (of_rows, of_images))
    np.testing.assert_allclose(layer["weight"], whole["encoder.classifier.weight"], atol=1e-3)
    assert "so --data must too" in tacit.refusal("probe", "--fast", "--data", stripes, "--val", "val.npy")
    assert "only --fast can probe" in tacit.refusal("probe", "--data", "train.npy")
    assert "--load is for images" in tacit.refusal("probe", "--fast", "--data", "train.npy", "--load", trunk)
