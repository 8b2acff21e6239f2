"""Training through `torch.compile`, against eager PyTorch. Nothing here may fall back."""

import copy
import random
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import supple


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def strictly(function, dynamic=True):
    return torch.compile(function, backend="supple", dynamic=dynamic, options={"fallback": False})


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(8, 8, 3, padding=1, groups=8),
            nn.Conv2d(8, 16, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(16),
            nn.SiLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(16, 3),
        )

    def forward(self, images, labels):
        return F.cross_entropy(self.layers(images), labels)

    @staticmethod
    def batch(rng):
        """The label is the brightest channel."""
        labels = torch.randint(3, (rng.randint(4, 9),))
        noise = torch.randn(len(labels), 3, rng.randint(10, 17), rng.randint(10, 17))
        return noise + F.one_hot(labels, 3)[..., None, None], labels


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(12, 16), nn.Embedding(32, 16)
        layer = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(2))
        self.head = nn.Linear(16, 12)

    def forward(self, ids):
        length = ids.shape[1] - 1
        x = self.tokens(ids[:, :-1]) + self.positions(torch.arange(length))
        hidden = torch.full((length, length), -torch.inf).triu(1)
        for layer in self.layers:
            x = layer(x, hidden, is_causal=True)
        return F.cross_entropy(self.head(x).flatten(0, 1), ids[:, 1:].flatten())

    @staticmethod
    def batch(rng):
        """Each token is one more than the last."""
        return (
            (torch.randint(12, (rng.randint(3, 7), 1)) + torch.arange(rng.randint(8, 20))) % 12,
        )


def train(model, run, batches):
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.5), []
    for batch in batches:
        optimizer.zero_grad()
        loss = run(*batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


@pytest.mark.parametrize("kind", [Cnn, Transformer])
def test_fifty_steps_follow_eager(kind):
    rng, model = random.Random(0), kind()
    twin, batches = copy.deepcopy(model), [kind.batch(rng) for _ in range(50)]
    before = supple.stats().compilations
    got, want = train(model, strictly(model), batches), train(twin, twin, batches)
    assert want[-5:].mean() < want[:5].mean() / 2
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-3, atol=1e-4)
    assert supple.stats().compilations == before + 2


def each(*functions):
    return lambda x: [function(x) for function in functions]


def classes(x):
    return torch.arange(x.shape[0]) % 4


# Each takes [batch, 4, height, width].
DIFFERENTIABLE = {
    "activations": lambda: each(
        *(F.relu, F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.silu, F.mish, F.gelu),
        *(F.hardswish, F.hardsigmoid, F.softplus, F.logsigmoid, torch.tanh, torch.sigmoid),
        *(nn.GELU("tanh"), nn.GLU(1), nn.PReLU(4), nn.Softshrink(), nn.Hardshrink()),
    ),
    "norms": lambda: each(
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4, affine=True),
        nn.BatchNorm2d(4).eval(),
        nn.BatchNorm2d(4, affine=False, track_running_stats=False),
        lambda x: F.rms_norm(x.movedim(1, -1), [4]),
        F.normalize,
    ),
    "windows": lambda: each(
        nn.ConvTranspose2d(4, 2, 3, stride=2, output_padding=1),
        nn.Conv2d(4, 4, 2, dilation=2, groups=2, padding=1, padding_mode="reflect"),
        nn.AvgPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(3),
        nn.ReplicationPad2d(1),
        nn.Upsample(scale_factor=2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
    ),
    "indexing": lambda: each(
        lambda x: x[1:, 2, ::2],
        lambda x: x[classes(x) % 2, :, -1],
        lambda x: x.gather(1, x.argmax(1, keepdim=True)),
        lambda x: x.index_select(1, classes(x)),
        lambda x: torch.cat(x.chunk(2, 1)).unbind(1)[0].roll(1, 0),
        lambda x: x.clone()[:, 1].mul_(2),
        lambda x: x.diagonal(0, 2, 3),
        lambda x: x.max(2).values + x.amin(2) + x.var(2) + x.logsumexp(2) + x.cumsum(2).mean(2),
    ),
    "losses": lambda: each(
        lambda x: F.cross_entropy(x.mean((2, 3)), classes(x), torch.arange(4.0), ignore_index=1),
        lambda x: F.cross_entropy(x, x.argmin(1), label_smoothing=0.1, reduction="none"),
        lambda x: F.mse_loss(x, x.cos()) + F.l1_loss(x, x.cos()),
        lambda x: F.smooth_l1_loss(x, x.cos()) + F.huber_loss(x, x.cos()),
        lambda x: F.binary_cross_entropy_with_logits(x, (x > 0.5).float()),
        lambda x: F.binary_cross_entropy(x.sigmoid(), (x > 0.5).float()),
    ),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.full) for n in DIFFERENTIABLE])
def test_gradients(name):
    function = DIFFERENTIABLE[name]()
    compiled = strictly(function)
    for shape in [(3, 4, 7, 8), (5, 4, 10, 11)]:
        x = torch.randn(shape, requires_grad=True)
        for got, want in zip(compiled(x), function(x), strict=True):
            grad = torch.randn_like(want)
            gradients = [torch.autograd.grad(y, x, grad, retain_graph=True) for y in (got, want)]
            torch.testing.assert_close(
                (got, gradients[0]), (want, gradients[1]), rtol=1e-4, atol=1e-5
            )


def test_dropout_masks_the_gradient_as_it_did_the_result():
    x = torch.ones(1000, requires_grad=True)
    y = strictly(nn.Dropout(0.75))(x)
    y.sum().backward()
    assert torch.equal(x.grad, y.detach())
    assert 200 < (y == 4).sum() == y.count_nonzero() < 300


def test_a_compiled_optimiser():
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    twin = copy.deepcopy(model)
    ours, theirs = (torch.optim.AdamW(each.parameters(), 0.1) for each in (model, twin))
    for each, step in [(model, strictly(ours.step, dynamic=None)), (twin, theirs.step)] * 3:
        each.zero_grad()
        each(x).square().sum().backward()
        step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_autocast():
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 2))
    x, gradients = torch.randn(5, 4), []
    for run in (strictly(model), model):
        with torch.autocast("cpu"):
            y = run(x)
        gradients.append((y, torch.autograd.grad(y.sum(), list(model.parameters()))))
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.02)


class Wide(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(6, 600), nn.ReLU(), nn.Linear(600, 600), nn.Linear(600, 1))

    def forward(self, x):
        """Dynamo would not start in a `forward` of PyTorch's own."""
        return super().forward(x)


def one_rank(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = Wide()
    twin = copy.deepcopy(model)
    # The weights overflow the first bucket, so Dynamo cuts the graph there.
    ours, theirs = map(nn.parallel.DistributedDataParallel, (model, twin))
    torch.manual_seed(rank)
    batches = [(torch.randn(2 + rank + step, 6),) for step in range(5)]
    compiled = strictly(ours, dynamic=None)
    got = train(model, lambda x: compiled(x).square().mean() / 10, batches)
    want = train(twin, lambda x: theirs(x).square().mean() / 10, batches)
    torch.testing.assert_close((got, model.state_dict()), (want, twin.state_dict()))
    with torch.no_grad():
        torch.testing.assert_close(compiled(*batches[0]), theirs(*batches[0]))
    torch.distributed.destroy_process_group()
    print(model[0].weight.sum().item(), supple.stats().compilations >= 4)


@pytest.mark.full
def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    commands = [[sys.executable, __file__, str(rank), tmp_path / "store"] for rank in range(2)]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        reports = [rank.communicate(timeout=300)[0].splitlines()[-1:] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert reports[0] == reports[1] and reports[0][0].endswith("True")


if __name__ == "__main__":
    one_rank(int(sys.argv[1]), sys.argv[2])
