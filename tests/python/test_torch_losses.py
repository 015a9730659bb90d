"""tacit.torch, against the same formulas in plain PyTorch at double precision."""

import pytest
import torch
import torch.nn.functional as F

from tacit.torch import info_nce, l2_normalize, paws_loss


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def noise(request):
    generator = torch.Generator().manual_seed(0)
    yield lambda *shape: torch.randn(shape, generator=generator).to(request.param)


def assert_same(ours, plain, *inputs, tolerance=1e-4):
    """Both the result and its gradients, by relative L2 error."""
    results = []
    for function, dtype in ((ours, torch.float32), (plain, torch.float64)):
        leaves = [x.detach().to(dtype).requires_grad_() for x in inputs]
        result = function(*leaves)
        weights = torch.arange(1, result.numel() + 1, device=result.device).view(result.shape).sin()
        results.append([result, *torch.autograd.grad((result * weights).sum(), leaves)])
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() < tolerance * expected.norm()


def plain_info_nce(q, k, queue, temperature):
    logits = torch.cat([(q * k).sum(1, keepdim=True), q @ queue.T], 1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()


def plain_paws(views, supports, labels, small_views, before_head=None):
    def soft_labels(rows, voters):
        votes = 0.9 * F.one_hot(labels, 4).to(rows) + 0.1 / 4
        return (F.normalize(rows) @ F.normalize(voters).T / 0.1).softmax(1) @ votes

    p = soft_labels(views, supports)
    large = soft_labels(*before_head) if before_head else p[: 2 * len(p) // (2 + small_views)]
    first, second = F.normalize(large.detach() ** 4, p=1).chunk(2)
    targets = torch.cat([second, first] + [(first + second) / 2] * small_views)
    mean = F.normalize(p**4, p=1).mean(0)
    return torch.stack([-(targets * (targets >= 1e-4) * p.log()).sum(1).mean(), (mean * mean.log()).sum()])


def test_l2_normalize_with_any_strides_and_offset(noise):
    for pick in (lambda x: x, lambda x: x.permute(2, 0, 1), lambda x: x[1:], lambda x: x[0, 1], lambda x: x[..., ::2]):
        assert_same(lambda x, p=pick: l2_normalize(p(x)), lambda x, p=pick: F.normalize(p(x), dim=-1), noise(3, 5, 7))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2), (torch.float16, 2e-2)])
@pytest.mark.parametrize(("rows", "width", "keys"), [(1, 3, 1), (13, 37, 301), (64, 128, 4096)])
def test_info_nce(noise, dtype, tolerance, rows, width, keys):
    k, queue = F.normalize(noise(rows, width)), F.normalize(noise(width, keys), dim=0).to(dtype).T
    assert_same(
        lambda q: info_nce(l2_normalize(q), k, queue, 0.2),
        lambda q: plain_info_nce(F.normalize(q), k.double(), queue.double(), 0.2),
        noise(rows, width),
        tolerance=tolerance,
    )


@pytest.mark.parametrize(("small_views", "head"), [(0, False), (3, False), (2, True)])
def test_paws_loss(noise, small_views, head):
    labels = torch.tensor([3, 0, 0, 1, 3, 1, 0, 3, 3, 1, 0])  # Out of order, and with an empty class.
    before = [noise(14, 9), noise(11, 9)] if head else []
    targets = dict(zip(("target_views", "target_supports"), before, strict=False))

    def ours(views, supports):
        with torch.autocast(views.device.type, torch.bfloat16):
            return torch.stack(paws_loss(views, supports, labels, 4, small_views=small_views, **targets))

    def plain(views, supports):
        return plain_paws(views, supports, labels, small_views, [x.double() for x in before])

    assert_same(ours, plain, noise(7 * (2 + small_views), 9), noise(11, 9))


def test_a_16_bit_input_gets_a_16_bit_gradient(noise):
    q = noise(4, 8).bfloat16().requires_grad_()
    info_nce(l2_normalize(q), noise(4, 8), noise(9, 8)).backward()
    assert q.grad.dtype == torch.bfloat16 and q.grad.norm() > 0


def test_bad_input_is_an_exception_that_names_the_argument():
    x, labels = torch.ones(4, 8), torch.arange(4)
    for call, error, words in [
        (lambda: l2_normalize(x.numpy()), TypeError, "^x "),
        (lambda: l2_normalize(x.double()), TypeError, "^x .*float64"),
        (lambda: l2_normalize(x[:0]), ValueError, "^x "),
        (lambda: l2_normalize(x.to_sparse()), ValueError, "^x "),
        (lambda: info_nce(x, x.to("meta"), x), ValueError, "^key .*meta"),
        (lambda: info_nce(x, x[:3], x), ValueError, "^key "),
        (lambda: info_nce(x, x, x.T), ValueError, r"^queue .*\[8, 4\]"),
        (lambda: info_nce(x[0], x, x), ValueError, "^query "),
        (lambda: info_nce(x, x.clone().requires_grad_(), x), ValueError, "^key .*Detach"),
        (lambda: info_nce(x, x, x, 0), ValueError, "^temperature "),
        (lambda: paws_loss(x, x, labels, 3), ValueError, "^labels "),
        (lambda: paws_loss(x, x, labels.float(), 4), TypeError, "^labels "),
        (lambda: paws_loss(x, x, labels[:2], 4), ValueError, "^labels "),
        (lambda: paws_loss(x, x, labels, 4, small_views=1), ValueError, "^views "),
        (lambda: paws_loss(x, x, labels, 4, smoothing=2), ValueError, "^smoothing "),
        (lambda: paws_loss(x, x, labels, 4, target_views=x), ValueError, "target_supports"),
    ]:
        with pytest.raises(error, match=words):
            call()
