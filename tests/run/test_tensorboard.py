"""A run's events, through TensorBoard's own readers."""

import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from runs import column
from safetensors.numpy import load_file
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

KINDS = ("scalars", "images", "histograms")


def events_of(run):
    """All that the files hold: the reader is told to hide no repeated step."""
    everything = event_accumulator.STORE_EVERYTHING_SIZE_GUIDANCE
    return event_accumulator.EventAccumulator(str(run), everything, purge_orphaned_data=False).Reload()


def steps_by_tag(run):
    events = events_of(run)
    readers = (events.Scalars, events.Images, events.Histograms)
    return {
        tag: [event.step for event in read(tag)]
        for kind, read in zip(KINDS, readers, strict=True)
        for tag in events.Tags()[kind]
    }


def test_tensorboard_reads_scalars_images_and_histograms(tacit, stripes):
    result = tacit.json(*tacit.tiny(stripes, "run", "--epochs", 1, "--precision", "fp32", "--save-steps", 1))
    events = events_of(tacit.folder / "run")
    tags = {tag.partition("/")[2]: tag for tag in events.Tags()["scalars"]}
    header = (tacit.folder / "run/metrics.csv").read_text().splitlines()[0].split(",")
    assert {"loss", "lr", "steps_per_s", "data_wait"} <= set(header)
    for name in header[2:]:
        logged = events.Scalars(tags[name])
        assert [event.step for event in logged] == [1, 2, 3, 4]
        assert [event.value for event in logged] == pytest.approx(column(tacit, "run", name), rel=1e-2)
    scores = {0: result["knn_top1_untrained"], 4: result["knn_top1"]}
    assert {event.step: event.value for event in events.Scalars("score/knn_top1")} == pytest.approx(scores, abs=0.01)
    with open(tacit.folder / "run/scores.csv", newline="") as file:
        assert {int(row["step"]): float(row["value"]) for row in csv.DictReader(file)} == pytest.approx(
            scores, abs=0.01
        )

    pictures = [Image.open(io.BytesIO(events.Images(tag)[-1].encoded_image_string)) for tag in events.Tags()["images"]]
    assert [picture.size for picture in pictures] == [(16, 16)] * 6
    assert len({picture.tobytes() for picture in pictures}) == 6

    before, after = (load_file(tacit.folder / f"run/step-0000000{step}.safetensors") for step in (3, 4))
    trained = [name.removeprefix("velocity.") for name in after if name.startswith("velocity.")]
    assert len(events.Tags()["histograms"]) == 2 * len(trained)
    for name in trained:
        velocity = "velocity." + name
        gradient = after[velocity] - 0.9 * before[velocity] - 1e-4 * before["encoder." + name]
        for tag, values in (("weights/" + name, after["encoder." + name]), ("gradients/" + name, gradient)):
            drawn = events.Histograms(tag)[-1].histogram_value
            assert drawn.num == sum(drawn.bucket) == values.size
            figures = (values.min(), values.max(), np.linalg.norm(values))
            assert (drawn.min, drawn.max, drawn.sum_squares**0.5) == pytest.approx(figures, rel=1e-3, abs=1e-5), tag
    drawn = events.Histograms("weights/conv1.weight")[-1].histogram_value
    counts, _ = np.histogram(after["encoder.conv1.weight"].astype(float), [drawn.min, *drawn.bucket_limit])
    assert list(drawn.bucket) == list(counts)


def test_no_step_is_missing_or_repeated_after_a_crash(tacit, stripes):
    flags = ("--epochs", 2, "--save-steps", 3)
    tacit.run(*tacit.tiny(stripes, "whole", *flags))
    run = shutil.copytree(tacit.folder / "whole", tacit.folder / "run")
    running_tensorboard = plugin_event_accumulator.EventAccumulator(str(run)).Reload()

    # Each crash loses checkpoints, and leaves half a record and half a row.
    for last_saved in (0, 3, 8):
        (run / "latest.safetensors").unlink()
        for step in range(last_saved + 1, 9):
            (run / f"step-{step:08}.safetensors").unlink(missing_ok=True)
        with open(max(run.glob("events.*")), "ab") as file, open(run / "metrics.csv", "a") as metrics:
            file.write(b"\x40\0\0\0\0")
            metrics.write("9,3,0.")
        tacit.run(*tacit.tiny(stripes, "run", *flags))
        assert steps_by_tag(run) == steps_by_tag(tacit.folder / "whole")
        assert column(tacit, "run", "step") == list(range(1, 9))
        assert (run / "scores.csv").read_text() == (tacit.folder / "whole/scores.csv").read_text()
        assert [event.step for event in running_tensorboard.Reload().Tensors("train/loss")] == list(range(1, 9))
