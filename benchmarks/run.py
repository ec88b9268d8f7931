"""Races miopen-ir against PyTorch and ONNX Runtime on this machine's cores, and writes a table and a chart.

pip install -e '.[bench]'
python benchmarks/run.py [SUITE ...] [--out DIR]
"""

from __future__ import annotations

import argparse
import csv
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import torch
from contenders import THREADS, Data, ours
from peak import peak_call
from suites import SUITES, WORKLOADS, Match, resnet_problems
from timing import race

from miopen_ir.loader import load_problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.runtime import open_device

TOLERANCE = 1e-4  # of the largest result; the peer is fp32 too


def check(match: Match) -> None:
    for name, peers in dict(match.rows.values()).items():
        result, expected = (np.asarray(match.calls[call](), np.float32) for call in (name, peers[0]))
        error = np.abs(result - expected).max() / np.abs(expected).max()
        if not error <= match.tolerances.get(name, TOLERANCE):
            sys.exit(f"{name} differs from {peers[0]} by {error:.2g} on {problem_to_text(match.problem)}")


def measure(suite: str, rounds: int) -> list[dict]:
    """The rounds are split over two passes, so that one slow stretch of the machine cannot spoil them all."""
    records, (peak, peak_flops) = [], peak_call()
    best_peak = race({"peak": peak}, rounds)["peak"]
    first_pass = [race(match.calls, rounds // 2) for match in SUITES[suite]()]
    for match, earlier in zip(SUITES[suite](), first_pass):
        check(match)
        later, text = race(match.calls, rounds - rounds // 2), problem_to_text(match.problem)
        seconds = {name: min(earlier[name], later[name]) for name in later}
        best_peak = min(best_peak, race({"peak": peak}, 1)["peak"])
        for row, (name, peers) in match.rows.items():
            peer = min(peers, key=seconds.get)
            times = {"ms": seconds[name] * 1e3, "peer": peer, "peer_ms": seconds[peer] * 1e3}
            speed = {
                "ratio": seconds[peer] / seconds[name],
                "gflops": match.problem.flops / seconds[name] / 1e9,
            }
            records.append({"row": row, "problem": text, **times, **speed})
        print(f"{records[-1]['ratio']:5.2f}x  {text}", file=sys.stderr)
    peak_gflops = peak_flops / best_peak / 1e9
    return [
        record | {"peak_gflops": peak_gflops, "of_peak": record["gflops"] / peak_gflops} for record in records
    ]


def scaling(rounds: int) -> list[str]:
    """Ten times the batch, for the 28x28 layers in each direction."""
    ratios, scratch = [], []
    for small in (problem for problem in resnet_problems(8) if problem.in_channels == 128):
        large = replace(small, batch=80)
        seconds = race({"small": ours(Data.random(small)), "large": ours(Data.random(large))}, rounds)
        ratios.append(seconds["large"] / seconds["small"])
        scratch += [load_problem(problem).function.scratch_bytes for problem in (small, large)]
    return [
        f"Ten times the batch, on {len(ratios)} problems: {geometric_mean(ratios):.1f} times the time "
        f"(worst {max(ratios):.1f}). Most scratch: {max(scratch[::2]) / 2**20:.1f} MiB at batch 8, "
        f"{max(scratch[1::2]) / 2**20:.1f} MiB at batch 80."
    ]


def overhead() -> list[str]:
    problem = replace(resnet_problems(1)[1], input_size=(4, 4), in_channels=16, out_channels=16)
    call = ours(Data.random(problem))
    return [
        f"A whole tiny call: {race({'call': lambda: [call() for _ in range(10)]}, 50)['call'] * 1e5:.0f} us."
    ]


def by_row(records: list[dict]) -> dict[str, list[dict]]:
    rows = defaultdict(list)
    for record in sorted(records, key=lambda record: record["row"]):
        rows[record["row"]].append(record)
    return rows


def table(records: list[dict]) -> list[str]:
    lines = ["| Workload | Problems | Speed against the peer | Slowest | Median share of the FMA peak |"]
    lines.append("|---|---|---|---|---|")
    for row, found in by_row(records).items():
        ratios, share = [record["ratio"] for record in found], median(record["of_peak"] for record in found)
        lines.append(
            f"| {row} | {len(found)} | {geometric_mean(ratios):.2f}x | {min(ratios):.2f}x | {share:.0%} |"
        )
    return lines


def chart(records: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = by_row(records)
    figure = Figure(figsize=(9, 1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", xlabel="speed against the peer; a dot is a problem, a bar their mean"
    )
    for place, found in enumerate(rows.values()):
        ratios = [record["ratio"] for record in found]
        spread = np.random.default_rng(0).uniform(-0.22, 0.22, len(ratios))
        axes.scatter(ratios, place + spread, s=9, alpha=0.6, color="tab:blue", linewidths=0)
        axes.vlines(geometric_mean(ratios), place - 0.35, place + 0.35, color="black")
    axes.axvline(1, color="tab:red", linewidth=1)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5x", "1x", "2x", "4x", "8x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    known = [*SUITES, "scaling", "overhead"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(known)}; all by default")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    chosen = arguments.suites or known
    if unknown := set(chosen) - set(known):
        parser.error(f"there is no suite {', '.join(sorted(unknown))}")
    if not WORKLOADS.is_dir():
        parser.error(f"the workload lists are not in {WORKLOADS}")
    torch.set_num_threads(THREADS)
    arguments.out.mkdir(parents=True, exist_ok=True)

    records = [record for suite in chosen if suite in SUITES for record in measure(suite, arguments.rounds)]
    lines = [f"{open_device().name}, {THREADS} threads, PyTorch {torch.__version__}.", ""]
    if records:
        lines += [*table(records), "", f"FMA peak: {max(r['peak_gflops'] for r in records):.0f} GFLOP/s."]
        with (arguments.out / "problems.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(
                {k: f"{v:.4g}" if isinstance(v, float) else v for k, v in r.items()} for r in records
            )
        chart(records, arguments.out / "speed.png")
    lines += scaling(arguments.rounds) if "scaling" in chosen else []
    lines += overhead() if "overhead" in chosen else []
    (arguments.out / "table.md").write_text("\n".join(lines) + "\n")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
