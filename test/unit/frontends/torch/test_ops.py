"""Each case is compiled whole, with nothing left to PyTorch, and compared with eager mode."""

import pytest
from torch_support import assert_close, compiled, logged, nn, torch

F = nn.functional


def activations(x):
    plain = (
        F.relu,
        F.relu6,
        F.silu,
        F.mish,
        F.hardswish,
        F.hardsigmoid,
        F.gelu,
        F.selu,
        F.celu,
        F.logsigmoid,
    )
    return [
        *(function(4 * x) for function in plain),
        F.gelu(x, approximate="tanh"),
        F.leaky_relu(x, 0.2),
        F.elu(x, 0.5),
        F.softplus(x, 2, 1),
        F.threshold(x, 0.1, 3),
        F.prelu(x, torch.tensor([0.1, 0.2, 0.3, 0.4])),
        F.glu(x, 1),
    ]


def arithmetic(x):
    y = x[:, :1]
    return [
        torch.add(x, y, alpha=2) - 1,
        1 - torch.sub(x, y, alpha=3) / y,
        x**2 + x.abs() ** 0.5 + x.abs() ** y + 2**x,
        x.clamp(min=-0.5) + x.clamp(max=0.5) + x.clamp(y, y + 1),
        (2.5 * x.sign()).round() + x.floor() + x.exp().log1p().rsqrt().reciprocal(),
        torch.maximum(x, y) * torch.arange(6),
        torch.zeros_like(x) + x.new_ones(6) + torch.full_like(x, 3),
    ]


def booleans(x):
    positive, small = x > 0, x.abs() <= 0.5
    return [
        positive & ~small,
        positive + small,
        torch.where(positive ^ small, x, -1.0),
        x.masked_fill(small, float("-inf")),
        positive * x + small.float(),
        positive.sum(1, dtype=torch.float32),
        (x * 0 + 0.1).bfloat16() == 0.1,
    ]


def views(x):
    first, second = x.chunk(2, 1)
    return [
        first.transpose(1, -1).flatten(1) + 1,
        second[1, :, 1::2, -4:-1].unsqueeze(-1).expand(2, -1, -1, -1, 3) + 1,
        x.permute(3, 0, 2, 1).reshape(-1, 4).t() + 1,
        torch.stack(x.unbind(1)[::-1], -1),
        torch.cat([x.flip(2, -1), *x.split([1, 3], 1), torch.ones(2, 1, 5, 6)], -3),
        x[:1, :1].squeeze().repeat(2, 1, 2),
        x.roll(2, 3),
    ]


def assignments(x):
    y = x.clone()
    y[..., 1:3] = y[..., 1:3].sigmoid()
    y[:, -1] = 2
    return y


def padding(x):
    modes = ("reflect", "replicate", "circular")
    return [F.pad(x, (1, -1, 0, 2), value=3), *(F.pad(x, (2, 1, 0, 3), mode) for mode in modes)]


def resizing(x):
    return [
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, size=(7, 4), mode="nearest-exact"),
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.interpolate(x, size=(8, 9), mode="bilinear", align_corners=True),
        F.pixel_unshuffle(F.pixel_shuffle(x, 2) + 1, 2),
        F.channel_shuffle(x, 2),
    ]


def reductions(x):
    return [
        x.sum() + x.mean() + x.max() + x.min(),
        x.sum((0, -1), keepdim=True),
        x.amax((1, 2)),
        x.min(1).values,
        x.var(-1) + x.std(-1, correction=0),
        x.softmax(1) + x.log_softmax(-1),
        F.normalize(x),
    ]


def pooling(x):
    return [
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.max_pool1d(x[0], 2, dilation=2),
        F.max_pool3d(x.contiguous(), 2),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool2d(x, 2, divisor_override=3),
        F.adaptive_avg_pool2d(x, (2, 3)),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_max_pool2d(x, 1),
    ]


def normalization(x):
    scale, bias = x[0, :, 0, 0], x[1, :, 0, 0]
    return [
        F.batch_norm(x, bias, scale.abs(), scale, bias),
        F.batch_norm(x, None, None, training=True),
        F.instance_norm(x, weight=scale),
        F.group_norm(x, 2, scale, bias),
        F.layer_norm(x, (5, 6), x[0, 0]),
    ]


def products(x):
    w = x[:, :, :3, :2]
    return [
        F.conv2d(x, w, x[:, 0, 0, 0], (2, 1), 1, (1, 2)),
        F.conv2d(x, w[:, :2], padding=(1, 0), groups=2),
        F.conv1d(x[0, 0], x[1, :3, :, :2]),
        F.conv_transpose2d(x, w.transpose(0, 1), None, 2, 1, (1, 0), 2),
        F.linear(x, x[0, 0], x[0, 0, :, 0]),
        x @ x.mT,
        torch.addmm(x[0, 0, :, :5], x[0, 1], x[0, 2].T, beta=0.5, alpha=2),
    ]


LONG = [
    activations,
    arithmetic,
    booleans,
    views,
    padding,
    resizing,
    reductions,
    pooling,
    normalization,
    products,
]


@pytest.mark.parametrize("case", [assignments, *(pytest.param(x, marks=pytest.mark.long) for x in LONG)])
def test_ops_agree_with_eager_mode(case, caplog):
    torch.manual_seed(0)
    x = torch.randn(2, 4, 5, 6).to(memory_format=torch.channels_last)
    assert_close(compiled(case)(x), case(x))
    assert logged(caplog) == ""
