"""What the driver prints: MIOpenDriver's lines for one command, and a table for a workload.

Scripts read these lines, and MIOpen's own stops at the word "error", which a good run must never print.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod

from miopen_ir.model.problem import ConvProblem, Direction, Problem
from miopen_ir.tools.driver_run import Result
from miopen_ir.workloads import RunFlags
from miopen_ir.workloads.flags import shorten

# What the timing lines, the verdict and the statistics call each direction.
_TITLES = {
    Direction.FORWARD: ("Forward Conv.", "Forward Convolution", "fwd-conv"),
    Direction.BACKWARD_DATA: ("Backward Data Conv.", "Backward Convolution Data", "bwdd-conv"),
    Direction.BACKWARD_WEIGHT: ("Backward Weights Conv.", "Backward Convolution Weights", "bwdw-conv"),
    Direction.BACKWARD_BIAS: ("Backward Bias Conv.", "Backward Convolution Bias", "bwdb-conv"),
}
_GEMM_TITLES = ("Gemm", "Forward GEMM", "gemm")
# MIOpen's number for each algorithm, and the name of our solution.
_ALGORITHMS = {
    "implicit_gemm": (5, "1/ImplicitGemm"),
    "winograd": (3, "2/Winograd"),
    "direct": (1, "3/Direct"),
}


def miopen_lines(result: Result, flags: RunFlags) -> Iterator[str]:
    """The lines that MIOpenDriver prints for one direction, and ours about the kernel's parameters."""
    problem, function = result.entry.problem, result.function
    assert function is not None
    title, verdict_title, row = (
        _TITLES[problem.direction] if isinstance(problem, ConvProblem) else _GEMM_TITLES
    )
    if flags.wall and result.wall_time is not None:
        yield (
            f"Wall-clock Time {title} Elapsed: {result.wall_time * 1e3:f} ms, "
            f"Auxiliary API calls: {result.load_time * 1e3:f} ms (GWSS: {0:f})"
        )
    number, solution = _ALGORITHMS[result.algorithm]
    yield f"MIOpen {title} Algorithm: {number}, Solution: {solution}"
    yield (
        f"Kernel parameters: {function.perf_config} ({result.parameters}), "
        f"padding {function.gemm_padding:.1%}, workspace {function.scratch_bytes} bytes"
    )
    if result.kernel_time is not None:
        yield f"GPU Kernel Time {title} Elapsed: {result.kernel_time * 1e3:f} ms (average)"
        yield from _statistics(problem, row, result.kernel_time)
    verdict = result.verdict
    if verdict is None:
        return
    if verdict.ok:
        relation = "<" if verdict.error < verdict.limit else "<="
        yield f"{verdict_title} Verifies OK on CPU reference ({verdict.error:g} {relation} {verdict.limit:g})"
    else:
        yield f"{verdict_title} FAILED: {verdict.error:g} > {verdict.limit:g}"
        yield f"  {verdict.message}"


def _statistics(problem: Problem, name: str, seconds: float) -> Iterator[str]:
    if isinstance(problem, ConvProblem):
        pixels, taps = problem.output_size, problem.filter_size
        if problem.rank == 1:  # MIOpenDriver has no 1-D rows, so this is 2-D with a height of 1.
            pixels, taps = (1, *pixels), (1, *taps)
        name += f"{'x'.join(map(str, taps))}u{problem.stride[0]}"
        sizes = {"n": problem.batch, "c": problem.in_channels}
        sizes |= dict(zip(("do", "ho", "wo")[-len(pixels) :], pixels))
        if problem.rank == 3:
            sizes["z"] = taps[0]
        sizes |= {"x": taps[-1], "y": taps[-2], "k": problem.out_channels}
    else:
        sizes = {"batch": problem.batch, "m": problem.m, "n": problem.n, "k": problem.k}
    tensors = problem.tensors.values()
    read = sum(prod(tensor.shape) * tensor.dtype.itemsize for tensor in tensors if not tensor.written)
    written = sum(prod(tensor.shape) * tensor.dtype.itemsize for tensor in tensors if tensor.written)
    nanoseconds = max(seconds * 1e9, 1)
    yield f"stats: name, {', '.join(sizes)}, flopCnt, bytesRead, bytesWritten, GFLOPs, GB/s, timeMs"
    yield (
        f"stats: {name}, {', '.join(map(str, sizes.values()))},  {problem.flops}, {read}, {written}, "
        f"{problem.flops / nanoseconds:.0f}, {(read + written) / nanoseconds:.0f}, {seconds * 1e3:f}"
    )


def progress_line(result: Result) -> str:
    return (
        result.status if result.kernel_time is None else f"{result.kernel_time * 1e3:.3f} ms, {result.status}"
    )


def table(results: Sequence[Result]) -> Iterator[str]:
    yield "  line  count    time ms  GFLOP/s padding  kernel   verdict     problem"
    for result in results:
        entry, function = result.entry, result.function
        time = "-" if result.kernel_time is None else f"{result.kernel_time * 1e3:.3f}"
        speed = "-" if result.gflops is None else f"{result.gflops:.1f}"
        padding, kernel = (f"{function.gemm_padding:.1%}", result.parameters) if function else ("-", "-")
        name = f"  # {shorten(entry.name)}" if entry.name else ""
        yield (
            f"{entry.line:>6} {entry.count:>6} {time:>10} {speed:>8} {padding:>7}  {kernel:<8} "
            f"{result.status:<11} {entry.text}{name}"
        )
    timed = [(result.entry, result.kernel_time) for result in results if result.kernel_time]
    statuses = Counter(result.status for result in results)
    summary = "total: " + ", ".join(f"{count} {status}" for status, count in statuses.items())
    if timed:
        seconds = sum(entry.count * time for entry, time in timed)
        flops = sum(entry.count * entry.problem.flops for entry, _ in timed)
        summary += f"; {seconds * 1e3:.3f} ms with repeats counted, {flops / seconds / 1e9:.1f} GFLOP/s"
    yield summary
