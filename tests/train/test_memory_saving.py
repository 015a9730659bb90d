"""--recompute and --accumulate against the plain step, and the naming of a tensor that is not finite."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file


@pytest.fixture
def train(tacit, stripes):
    def run(logdir, *flags, ranks=1):
        small = ("--image-size", 8, "--bn-groups", 4, "--max-steps", 2, "--no-score")
        tacit.run(*tacit.tiny(stripes, logdir, *small, *flags), ranks=ranks)
        return load_file(tacit.folder / logdir / "latest.safetensors")

    return run


def test_recomputing_changes_no_byte(train):
    plain, recomputed = train("plain"), train("recomputed", "--recompute")
    assert np.any(plain["velocity.conv1.weight"])
    for name, array in plain.items():
        assert np.array_equal(recomputed[name], array), name


def test_parts_give_the_plain_step(train):
    exact = ("--device", "reference", "--symmetric")
    plain = train("plain", *exact)
    for ranks, flags in ((1, ("--accumulate", 4)), (2, ("--accumulate", 2, "--recompute"))):
        parts = train(f"parts{ranks}", *exact, *flags, ranks=ranks)
        for name, array in plain.items():
            assert np.linalg.norm(parts[name] - array) <= 1e-9 * np.linalg.norm(array), name


def test_parts_that_do_not_fit_are_refused(tacit, stripes):
    assert "must divide the 16 images" in tacit.refusal(*tacit.tiny(stripes, "run", "--accumulate", 3))
    assert "Give --bn-groups 4" in tacit.refusal(*tacit.tiny(stripes, "run", "--accumulate", 2), ranks=2)
    assert not (tacit.folder / "run").exists()


def test_the_first_bad_tensor_is_named(tacit, stripes, train):
    weights = {name.removeprefix("encoder."): x for name, x in train("good").items() if name.startswith("encoder.")}
    weights["layer2.1.conv2.weight"] = np.full_like(weights["layer2.1.conv2.weight"], 3e38)
    save_file(weights, tacit.folder / "huge.safetensors")
    message = tacit.run(*tacit.tiny(stripes, "bad", "--init", "huge.safetensors", "--adapt", "full"), status=1).stderr
    assert "the input of encoder.layer2.1.bn2 is not finite at step 1" in message
    assert not list((tacit.folder / "bad").glob("*.safetensors"))
