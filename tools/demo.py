"""`make demo`: compiles, runs, verifies and times a few ResNet-50 layers."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from miopen_ir import runtime
from miopen_ir.loader import load_problem
from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.tools.cli import FAILURE, ArgumentParser, run_tool

ROUNDS = 10

# Input channels, output channels, image size, filter size, stride, direction.
LAYERS = (
    (3, 64, 224, 7, 2, Direction.FORWARD),
    (256, 64, 56, 1, 1, Direction.FORWARD),
    (128, 128, 28, 3, 1, Direction.FORWARD),
    (256, 256, 28, 3, 2, Direction.BACKWARD_DATA),
    (1024, 256, 14, 1, 1, Direction.BACKWARD_WEIGHT),
)


def main(argv: Sequence[str] | None = None) -> int:
    command = "python -m miopen_ir.tools.demo"
    parser = ArgumentParser(command, "Runs a few verified, timed ResNet-50 layers.", f"{command} --batch 1")
    parser.add_argument("--batch", type=int, default=8, help="images in a batch (default: 8)")
    return run_tool(lambda: _demo(parser.parse_args(argv).batch))


def _demo(batch: int) -> int:
    from miopen_ir.verification.running import run_and_verify

    device = runtime.open_device()
    print(f"ResNet-50 layers in fp32 at batch {batch} on {device.name} ({device.driver})\n")
    print(f"{'layer':36}{'direction':17}{'ms':>8}{'GFLOP/s':>9}  against NumPy (error <= limit)", flush=True)
    all_ok = True
    for in_channels, out_channels, size, taps, stride, direction in LAYERS:
        problem = ConvProblem(
            batch=batch,
            in_channels=in_channels,
            out_channels=out_channels,
            input_size=(size, size),
            filter_size=(taps, taps),
            stride=(stride, stride),
            padding=((taps // 2, taps // 2),) * 2,
            direction=direction,
        )
        report = run_and_verify(problem, load_problem(problem, device=device), repeat=ROUNDS)
        layer = f"{taps}x{taps} stride {stride}, {in_channels} -> {out_channels}, {size}x{size}"
        speed = f"{report.seconds * 1e3:8.2f}{report.gflops:9.1f}"
        assert report.verdict is not None
        print(f"{layer:36}{direction:17}{speed}  {report.verdict.outcome}", flush=True)
        all_ok &= report.ok
    print(
        f"\nTimes are the kernels' own, best of {ROUNDS}. GFLOP/s counts a direct convolution's operations."
    )
    return 0 if all_ok else FAILURE


if __name__ == "__main__":
    sys.exit(main())
