"""Well-known networks in PyTorch, with seeded weights. Their structures are those of their papers.

`build` calibrates the batch norms. With random statistics the result would stop depending on the input, and
comparing two runtimes would prove nothing.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES = 1000
IMAGE_SIZE = 224


def conv_norm(
    inputs: int, outputs: int, taps: Any = 1, stride: int = 1, groups: int = 1, activation: Any = nn.ReLU
) -> nn.Sequential:
    padding = taps // 2 if isinstance(taps, int) else tuple(count // 2 for count in taps)
    conv = nn.Conv2d(inputs, outputs, taps, stride, padding, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([activation()] if activation else []))


def classifier(channels: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES)]


class Residual(nn.Module):
    def __init__(self, *body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class Branches(nn.ModuleList):
    """Runs each module on the input, and joins the results along the channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int, activation: Any, gate: Any) -> None:
        super().__init__()
        down, up = nn.Conv2d(channels, squeezed, 1), nn.Conv2d(squeezed, channels, 1)
        self.weights = nn.Sequential(nn.AdaptiveAvgPool2d(1), down, activation(), up, gate())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(x)


def resnet(depths: list[int], bottleneck: bool, groups: int = 1) -> nn.Module:
    layers: list[nn.Module] = [conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for stage, depth in enumerate(depths):
        outputs = (256 if bottleneck else 64) * 2**stage
        inner = outputs // (4 if groups == 1 else 2)
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            if bottleneck:
                body = [conv_norm(inputs, inner), conv_norm(inner, inner, 3, stride, groups)]
                body.append(conv_norm(inner, outputs, activation=None))
            else:
                body = [
                    conv_norm(inputs, outputs, 3, stride),
                    conv_norm(outputs, outputs, 3, activation=None),
                ]
            shortcut = conv_norm(inputs, outputs, 1, stride, activation=None) if inputs != outputs else None
            layers += [Residual(*body, shortcut=shortcut), nn.ReLU()]
            inputs = outputs
    return nn.Sequential(*layers, *classifier(inputs))


def inverted_residuals(stages: list[tuple[int, ...]], activation: Any, excites: bool) -> nn.Module:
    """A stage is its expansion, its channels, its number of blocks, its first stride and its filter size."""
    layers: list[nn.Module] = [conv_norm(3, 32, 3, 2, activation=activation)]
    inputs = 32
    for expansion, outputs, blocks, first_stride, taps in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = inputs * expansion
            body: list[nn.Module] = [conv_norm(inputs, wide, activation=activation)] if expansion > 1 else []
            body.append(conv_norm(wide, wide, taps, stride, wide, activation))
            if excites:
                body.append(SqueezeExcite(wide, inputs // 4, activation, nn.Sigmoid))
            body.append(conv_norm(wide, outputs, activation=None))
            layers.append(Residual(*body) if stride == 1 and inputs == outputs else nn.Sequential(*body))
            inputs = outputs
    return nn.Sequential(*layers, conv_norm(inputs, 1280, activation=activation), *classifier(1280))


def mobilenet_v2() -> nn.Module:
    stages = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3)]
    stages += [(6, 96, 3, 1, 3), (6, 160, 3, 2, 3), (6, 320, 1, 1, 3)]
    return inverted_residuals(stages, nn.ReLU6, excites=False)


def efficientnet_b0() -> nn.Module:
    stages = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3)]
    stages += [(6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)]
    return inverted_residuals(stages, nn.SiLU, excites=True)


def unet(widths: tuple[int, ...] = (16, 32, 64, 128, 256)) -> nn.Module:
    def twice(inputs: int, outputs: int) -> list[nn.Module]:
        return [conv_norm(inputs, outputs, 3), conv_norm(outputs, outputs, 3)]

    below: list[nn.Module] = []
    for narrow, wide in reversed(list(pairwise(widths))):
        down_and_up = [nn.MaxPool2d(2), *twice(narrow, wide), *below, nn.ConvTranspose2d(wide, narrow, 2, 2)]
        below = [Branches([nn.Identity(), nn.Sequential(*down_and_up)]), *twice(2 * narrow, narrow)]
    return nn.Sequential(*twice(3, widths[0]), *below, nn.Conv2d(widths[0], 2, 1))


def conv_silu(inputs: int, outputs: int, taps: int = 1, stride: int = 1) -> nn.Sequential:
    return conv_norm(inputs, outputs, taps, stride, activation=nn.SiLU)


class CrossStage(nn.Module):
    """Splits the channels, runs blocks on one half, and joins all that it has seen."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = conv_silu(inputs, outputs), conv_silu((2 + blocks) * half, outputs)
        self.blocks = nn.ModuleList(
            Residual(conv_silu(half, half, 3), conv_silu(half, half, 3)) for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """In the style of the small YOLO models: a backbone, a pyramid of features, and three heads."""

    BOX, SCORES = 4, 80

    def __init__(self) -> None:
        super().__init__()
        stem = [conv_silu(3, 16, 3, 2), conv_silu(16, 32, 3, 2), CrossStage(32, 32)]
        self.to_fine = nn.Sequential(*stem, conv_silu(32, 64, 3, 2), CrossStage(64, 64, 2))
        self.to_middle = nn.Sequential(conv_silu(64, 128, 3, 2), CrossStage(128, 128, 2))
        self.to_coarse = nn.Sequential(conv_silu(128, 256, 3, 2), CrossStage(256, 256), conv_silu(256, 128))
        self.after_pooling = conv_silu(512, 256)
        self.up = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.strided = nn.ModuleList([conv_silu(64, 64, 3, 2), conv_silu(128, 128, 3, 2)])
        self.down = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.heads = nn.ModuleList(
            nn.Sequential(
                conv_silu(width, 80, 3), conv_silu(80, 80, 3), nn.Conv2d(80, self.BOX + self.SCORES, 1)
            )
            for width in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        fine = self.to_fine(x)
        middle = self.to_middle(fine)
        pooled = [self.to_coarse(middle)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.after_pooling(torch.cat(pooled, 1))
        middle = self.up[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.up[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.down[0](torch.cat([self.strided[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.strided[1](middle), coarse], 1))
        found = torch.cat(
            [head(scale).flatten(2) for head, scale in zip(self.heads, (fine, middle, coarse))], 2
        )
        boxes, scores = found.split([self.BOX, self.SCORES], 1)
        return torch.cat([boxes, scores.sigmoid()], 1)


def densenet_121(growth: int = 32) -> nn.Module:
    def norm_conv(inputs: int, outputs: int, taps: int) -> list[nn.Module]:
        return [
            nn.BatchNorm2d(inputs),
            nn.ReLU(),
            nn.Conv2d(inputs, outputs, taps, padding=taps // 2, bias=False),
        ]

    layers: list[nn.Module] = [conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for stage, depth in enumerate([6, 12, 24, 16]):
        if stage > 0:
            layers += [*norm_conv(channels, channels // 2, 1), nn.AvgPool2d(2)]
            channels //= 2
        for _ in range(depth):
            grown = nn.Sequential(*norm_conv(channels, 4 * growth, 1), *norm_conv(4 * growth, growth, 3))
            layers.append(Branches([nn.Identity(), grown]))
            channels += growth
    return nn.Sequential(*layers, nn.BatchNorm2d(channels), nn.ReLU(), *classifier(channels))


def squeezenet() -> nn.Module:
    layers: list[nn.Module] = [conv_norm(3, 64, 3, 2)]
    inputs = 64
    for index, squeezed in enumerate([16, 16, 32, 32, 48, 48, 64, 64]):
        if index in (0, 2, 4):
            layers.append(nn.MaxPool2d(3, 2))
        expanded = Branches([conv_norm(squeezed, 4 * squeezed, taps) for taps in (1, 3)])
        layers += [conv_norm(inputs, squeezed), expanded]
        inputs = 8 * squeezed
    return nn.Sequential(*layers, conv_norm(inputs, CLASSES), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def googlenet() -> nn.Module:
    # The widths of each block: the 1x1 branch, two for the 3x3, two for the 5x5, and the pooled one.
    blocks = [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64), (192, 96, 208, 16, 48, 64)]
    blocks += [(160, 112, 224, 24, 64, 64), (128, 128, 256, 24, 64, 64), (112, 144, 288, 32, 64, 64)]
    blocks += [(256, 160, 320, 32, 128, 128), (256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)]
    layers: list[nn.Module] = [conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), conv_norm(64, 64)]
    layers.append(conv_norm(64, 192, 3))
    inputs = 192
    for index, (ones, before_threes, threes, before_fives, fives, pooled) in enumerate(blocks):
        if index in (0, 2, 7):
            layers.append(nn.MaxPool2d(3, 2, 1))
        branches = [
            conv_norm(inputs, ones),
            nn.Sequential(conv_norm(inputs, before_threes), conv_norm(before_threes, threes, 3)),
            nn.Sequential(conv_norm(inputs, before_fives), conv_norm(before_fives, fives, 5)),
            nn.Sequential(nn.MaxPool2d(3, 1, 1), conv_norm(inputs, pooled)),
        ]
        layers.append(Branches(branches))
        inputs = ones + threes + fives + pooled
    return nn.Sequential(*layers, *classifier(inputs))


FITTED: dict[str, Callable[[], nn.Module]] = {
    "resnet50": lambda: resnet([3, 4, 6, 3], bottleneck=True),
    "mobilenet_v2": mobilenet_v2,
    "efficientnet_b0": efficientnet_b0,
}
"""The cost models were fitted to the layers of these."""

HELD_OUT: dict[str, Callable[[], nn.Module]] = {
    "unet": unet,
    "detector": Detector,
    "resnet18": lambda: resnet([2, 2, 2, 2], bottleneck=False),
    "resnext50": lambda: resnet([3, 4, 6, 3], bottleneck=True, groups=32),
    "densenet121": densenet_121,
    "squeezenet": squeezenet,
    "googlenet": googlenet,
}

NETWORKS = FITTED | HELD_OUT


def images(batch: int, size: int = IMAGE_SIZE, seed: int = 1) -> Tensor:
    return torch.randn(batch, 3, size, size, generator=torch.Generator().manual_seed(seed))


def build(name: str) -> nn.Module:
    """The network in evaluation mode, with the statistics of a few random images in its batch norms."""
    torch.manual_seed(0)
    network = NETWORKS[name]()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.0)
            nn.init.uniform_(module.bias, -0.2, 0.2)
    with torch.no_grad():
        network.train()(images(2, seed=2))
    return network.eval()


def to_onnx(network: nn.Module, x: Tensor) -> bytes:
    """The network as an ONNX model, whose input is called `x`."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (x,), file, input_names=["x"], opset_version=17, dynamo=False)
    return file.getvalue()
