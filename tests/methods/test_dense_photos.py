"""`tacit dense` on photographs and benchmarks, and `tacit match` with such a run or with a ViT."""

import shutil

import numpy as np
import pytest
import tiny_vits
import torch
from conftest import CPU, Tacit
from flow_files import looked_up, read_flo, texture, write_image, write_kitti_flow
from pair_files import read_set
from PIL import Image
from runs import column, latest

SMALL = (*CPU, "--widths", "8,16", "--image-size", 24)
HEIGHT, WIDTH = 72, 100


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for i in range(12):
        write_image(folder / f"{i}.{'jpg' if i % 2 else 'png'}", texture(random, *random.integers(20, 140, 2)))
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory, photos):
    """A run folder, and its result."""
    tacit = Tacit(tmp_path_factory.mktemp("trained"))
    return tacit.folder / "run", tacit.json("dense", "--data", photos, *SMALL, "--steps", 200, "--logdir", "run")


def smooth_flow(shift, height=HEIGHT, width=WIDTH):
    y, x = np.mgrid[:height, :width]
    return np.dstack([shift[0] + np.sin(y / 20), shift[1] + 0.02 * (x - width / 2)])


def match(tacit, load, source, target, *flags):
    write_image(tacit.folder / "a.png", source)
    write_image(tacit.folder / "b.png", target)
    tacit.run("match", "--load", load, "a.png", "b.png", *CPU[:4], *flags)
    return read_flo(tacit.folder / "match.flo")


def errors(found, flow):
    return np.linalg.norm(found - flow, axis=2)


def test_warped_pairs_have_exact_flow_pieces_and_light_of_their_own(tacit, photos):
    tacit.run("synth", "--data", photos, "--out", "pairs", "--count", 16, "--image-size", "64x80")
    likeness, gains, lengths, hidden, jumps = [], [], [], [], []
    for pair in read_set(tacit.folder / "pairs"):
        flow, visible = pair["flows"], pair["flow_mask"][..., 0] > 0
        places = flow + np.dstack(np.mgrid[:64, :80][::-1])
        inside = ((places >= 0) & (places <= [79, 63])).all(2)
        assert not visible[~inside].any()

        def correlation(move, where, pair=pair):
            """Of fine detail, which shading leaves alone."""
            details = (
                np.diff(i.astype(float).sum(2), axis=1) for i in (pair["source"], looked_up(pair["target"], move))
            )
            return np.corrcoef([detail[where[:, 1:]] for detail in details])[0, 1]

        nudges = [(0, 0), (0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)]
        likeness.append([correlation(flow + nudge, visible) for nudge in nudges])
        if (inside & ~visible).sum() > 100:
            hidden.append(correlation(flow, inside & ~visible))
        gains.append(pair["source"][visible].mean() / looked_up(pair["target"], flow)[visible].mean())
        lengths.append(np.median(np.linalg.norm(flow, axis=2)))
        jumps.append(np.abs(np.diff(flow, axis=1)).max())
    assert (np.argmax(likeness, 1) == 0).all() and np.mean(likeness, 0)[0] > 0.7 and np.mean(hidden) < 0.3
    assert min(gains) < 0.9 and max(gains) > 1.1 and min(lengths) < 2 and max(lengths) > 10
    assert min(jumps) < 0.3 and max(jumps) > 5  # Some pairs have no piece.


def test_it_learns_from_photographs_and_eval_and_the_report_agree(tacit, trained):
    run, result = trained
    assert result["aepe"] < min(result["aepe_untrained"], result["aepe_zero_flow"] / 2)
    assert result["verdict"] == "learning"
    shutil.copytree(run, tacit.folder / "run")
    again = tacit.json("eval", "--load", "run", *CPU, ranks=2)
    assert all(again[name] == result[name] for name in ("aepe", "aepe_all", "aepe_zero_flow", "aepe_patches"))
    tacit.run("report", "run", *CPU)
    assert (tacit.folder / "run/report.html").read_text().count('src="data:image') == 2


def test_it_resumes_to_the_same_bytes_and_two_ranks_equal_one(tacit, photos):
    def train(run, *more, ranks=1):
        tacit.run("dense", "--data", photos, *SMALL, "--steps", 6, "--no-score", "--logdir", run, *more, ranks=ranks)

    train("whole")
    train("parts", "--max-steps", 2, "--loader-threads", 3, "--val", photos)
    tacit.run("dense", "--config", "parts/config.json", "--logdir", "parts")
    assert latest(tacit, "parts") == latest(tacit, "whole")
    train("ranks", ranks=2)
    train("halves", "--accumulate", 2)
    for run in ("ranks", "halves"):
        assert column(tacit, run, "loss") == pytest.approx(column(tacit, "whole", "loss"), rel=1e-4)
    train("plain", "--no-augment")
    assert column(tacit, "plain", "loss")[0] < column(tacit, "whole", "loss")[0]


@pytest.mark.parametrize("shift", [(1.4, -0.6), (-17.3, 9.5)])
def test_match_finds_small_and_large_motions_to_a_fraction_of_a_pixel(tacit, trained, shift):
    random, flow = np.random.default_rng(1), smooth_flow(shift)
    target = texture(random, HEIGHT, WIDTH)
    target[30:44, 40:60] = 90  # Only its surroundings say how this moves.
    source = (0.7 * looked_up(target, flow) + random.uniform(0, 4, target.shape)).astype(np.uint8)
    found = match(tacit, trained[0], source, target, "--kept", "kept.png", "--threads", 1)
    kept = np.array(Image.open(tacit.folder / "kept.png"))[..., 0] > 0
    assert errors(found, flow)[kept].mean() < errors(flow.round(), flow).mean() / 2
    assert errors(found, flow).mean() < 0.5 and errors(found, flow).max() < 3
    assert (match(tacit, trained[0], source, target, "--threads", 2) == found).all()


def test_match_drops_what_the_target_hides_and_fills_it_in(tacit, trained):
    random = np.random.default_rng(2)
    source, piece = texture(random, HEIGHT, WIDTH) // 2, 128 + texture(random, 30, 30) // 2
    target, flow = source.copy(), np.zeros((HEIGHT, WIDTH, 2))
    source[20:50, 20:50], target[20:50, 32:62], flow[20:50, 20:50, 0] = piece, piece, 12
    hidden = np.s_[23:47, 53:59]
    filled = match(tacit, trained[0], source, target, "--kept", "kept.png")
    kept = np.array(Image.open(tacit.folder / "kept.png"))[..., 0] > 0
    assert kept[hidden].mean() < 0.1 and kept[23:47, 23:47].all() and kept[:, 66:].all()
    assert errors(filled, flow)[hidden].mean() < 1 and errors(filled, flow)[23:47, 23:47].max() < 0.5
    marked = match(tacit, trained[0], source, target, "--dropped", "unknown")
    assert (marked[kept] == filled[kept]).all() and (marked[~kept] > 1e9).all()


def test_a_radius_picks_the_near_copy_over_a_better_one(tacit, trained):
    random = np.random.default_rng(3)
    scene = texture(random, HEIGHT, 44)
    source = scene[:, 4:]
    target = np.hstack([(0.6 * scene + 0.4 * texture(random, HEIGHT, 44)).astype(np.uint8), source])
    for flags in ((), ("--raw",)):
        assert np.median(match(tacit, trained[0], source, target, *flags), (0, 1)).round().tolist() == [44, 0]
        near = match(tacit, trained[0], source, target, "--radius", 6.5, *flags)
        assert np.median(near, (0, 1)).round().tolist() == [4, 0] and errors(near, 0).max() <= 6.5001


def test_black_is_no_background_and_masks_are_obeyed(tacit, trained):
    target = np.pad(texture(np.random.default_rng(4), 40, 60), ((12, 12), (12, 12), (0, 0)))
    source = np.roll(target, -3, 1)
    assert errors(match(tacit, trained[0], source, target), [3, 0]).mean() < 0.5
    write_image(tacit.folder / "left.png", np.tile(np.arange(84) < 40, (64, 1)))
    found = match(tacit, trained[0], source, target, "--source-mask", "left.png")
    assert errors(found, [3, 0])[12:52, 12:36].max() < 0.5 and not found[:, 40:].any()
    for shape in ((1, 1, 3), (2, 50, 3), (30, 20, 3)):
        assert errors(match(tacit, trained[0], *np.zeros((2, *shape), np.uint8)), 0).max() < 0.5


def test_a_vit_matches_its_patches_without_training(tacit):
    net = tiny_vits.of_transformers("Dinov2")
    net.embeddings.position_embeddings.mul_(0.1)  # Random ones would drown what a patch shows.
    net.save_pretrained(tacit.folder / "vit")
    target, flow = texture(np.random.default_rng(5), 48, 64), smooth_flow((8.3, -3.6), 48, 64)
    source = looked_up(target, flow)
    assert errors(match(tacit, "vit", source, target), flow).mean() < 0.5

    assert not match(tacit, "vit", source[:1, :1], target[:1, :1]).any()

    images = (torch.tensor(np.stack([source, target])) / 255 - torch.tensor([0.485, 0.456, 0.406])).permute(0, 3, 1, 2)
    tokens = net(images / torch.tensor([0.229, 0.224, 0.225])[:, None, None]).last_hidden_state[:, 1:]
    ours, theirs = torch.nn.functional.normalize(tokens - tokens.mean((0, 1)), dim=2)
    places = np.dstack(np.mgrid[:12, :16][::-1]).reshape(-1, 2)
    moves = 4 * (places[(ours @ theirs.T).argmax(1)] - places).reshape(12, 16, 2).transpose(2, 0, 1)
    expected = torch.nn.functional.interpolate(torch.tensor(moves[None]).double(), (48, 64), mode="bilinear")
    np.testing.assert_allclose(match(tacit, "vit", source, target, "--raw"), expected[0].permute(1, 2, 0), atol=1e-3)


def test_a_benchmark_trains_on_crops_and_is_scored_at_its_own_sizes(tacit, trained):
    random, root, lengths = np.random.default_rng(6), tacit.folder / "kitti/training", []
    for i, shape in enumerate([(40, 90), (42, 87), (20, 60)]):
        target, flow = texture(random, *shape), (64 * smooth_flow((14, 1), *shape)).round() / 64
        known = random.random(shape) < 0.3
        write_image(root / f"image_2/{i:06}_10.png", looked_up(target, flow))
        write_image(root / f"image_2/{i:06}_11.png", target)
        write_kitti_flow(root / f"flow_occ/{i:06}_10.png", flow, known)
        lengths.append(errors(flow, 0)[known].mean())
    scored = tacit.json("eval", "--load", trained[0], "--val", "kitti", *CPU)
    assert scored["aepe_zero_flow"] == pytest.approx(np.mean(lengths), rel=0.01) and scored["aepe"] < 0.3
    flags = ("--data", "kitti", "--init", trained[0], "--image-size", 24, "--steps", 5, "--lr", 1e-4, "--logdir", "run")
    assert tacit.json("dense", *flags, *CPU)["aepe_untrained"] == scored["aepe"]
    assert min(column(tacit, "run", "accuracy")) > 70  # So the crops' flow is right.


def test_either_network_takes_either_kind_of_data(tacit, photos, trained):
    tacit.run("dense", "--data", photos, "--network", "geo", *SMALL, "--steps", 2, "--logdir", "geo")
    assert column(tacit, "geo", "triplet")
    tacit.run("dense", "--config", "geo/config.json", "--logdir", "geo")
    tacit.run("dense", "--synthetic", "--init", trained[0], "--steps", 2, "--no-score", *CPU, "--logdir", "local")
    assert column(tacit, "local", "accuracy")
    refusal = tacit.refusal("dense", "--data", photos, "--init", "geo", "--network", "local", *CPU, "--no-score")
    assert "--network" in refusal


def test_bad_input_is_named(tacit, photos, trained, trunk):
    shutil.copytree(photos, tacit.folder / "photos")
    (tacit.folder / "photos/broken.jpg").write_bytes((photos / "1.jpg").read_bytes()[:200])
    train = ("dense", "--data", "photos", *SMALL, "--steps", 20, "--no-score")
    assert "1 of 13 images cannot be read, such as" in tacit.run(*train).stderr
    (tacit.folder / "empty").mkdir()
    for flags, message in (
        (("--max-unreadable", 0), "broken.jpg"),
        (("--triplet-weight", 1), "--triplet-weight needs --network geo"),
        (("--network", "geo", "--temperature", 1), "--temperature needs --network local"),
        (("--low-resolution",), "--low-resolution is for pairs"),
        (("--val", "empty"), "empty"),
    ):
        assert message in tacit.refusal(*train, *flags)
    assert "--mesh is for figures" in tacit.refusal("synth", "--data", "photos", "--mesh", "m", "--out", "pairs")

    images = ("photos/0.png", "photos/2.png")
    assert "or a ViT, and names a resnet18" in tacit.run("match", "--load", trunk, *images, status=2).stderr
    for flags, message in (
        (("--radius", -1), "--radius"),
        (("--kept", "kept.jpg"), "--kept must name a .png"),
        (("--kept", "match.png"), "where --out puts its picture"),
        (("--kept", "photos/0.png"), "is an input"),
        (("--kept", "photos/4.png"), "photos/4.png"),
    ):
        assert message in tacit.refusal("match", "--load", trained[0], *images, *flags)
