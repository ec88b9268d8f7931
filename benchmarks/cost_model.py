"""Holds a cost model against the clock: times its best candidates, and shows how well it ranked them.

python benchmarks/cost_model.py --commands-file FILE [--candidates 12] [--timings FILE] [driver flags]
"""

from __future__ import annotations

import json
import sys
import timeit
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import geometric_mean, median

from miopen_ir.loader import load_problem
from miopen_ir.model.options import Options
from miopen_ir.model.problem import Problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.passes.conv.tuning_space import modelled_costs, tuning_space
from miopen_ir.runtime import open_device
from miopen_ir.support.files import read_text, write_whole
from miopen_ir.tools.cli import ArgumentParser, run_tool
from miopen_ir.tools.workload_arguments import add_workload_arguments, select_workload
from miopen_ir.tuning.bench import alternate
from miopen_ir.verification import make_arrays
from miopen_ir.verification.running import TEST_SCALARS

ROUNDS = (5, 100, 2.0)  # fewest, most, and the seconds to aim for


def measure(problem: Problem, options: Options, configs: list[str]) -> dict[str, float]:
    """The best seconds of each `perf_config`, from rounds in which they take turns."""
    arrays, timers = make_arrays(problem), []
    for config in configs:
        executable = load_problem(problem, replace(options, perf_config=config))
        prepared = executable.prepare(arrays) if options.constant_filter else None
        run = partial(executable.run, arrays, TEST_SCALARS, prepared)
        timers.append(lambda run=run: timeit.repeat(run, number=1, repeat=2)[1])
    return dict(zip(configs, map(min, alternate(timers, *ROUNDS))))


def main() -> int:
    parser = ArgumentParser("cost_model.py", __doc__ or "")
    add_workload_arguments(parser)
    parser.add_argument("--candidates", type=int, default=12, help="how many to time for each problem")
    parser.add_argument("--timings", type=Path, help="keep the timings here, and take only those it lacks")
    parser.add_argument("--constant-filter", action="store_true")
    arguments, words = parser.parse_known_args()
    stored = arguments.timings
    timings = json.loads(read_text(stored)) if stored and stored.exists() else {}
    target, losses = open_device().target, []
    for entry in select_workload(parser, arguments, words).entries:
        options = replace(entry.command.options, device=target, constant_filter=arguments.constant_filter)
        costs = modelled_costs(entry.problem, options)
        worth_trying = (config for config in tuning_space(entry.problem, options) if config in costs)
        if not (configs := list(islice(worth_trying, arguments.candidates))):
            continue
        key = f"{problem_to_text(entry.problem)}, constant filter: {options.constant_filter}"
        seconds = timings.setdefault(key, {})
        seconds |= measure(entry.problem, options, [config for config in configs if config not in seconds])
        if stored:
            write_whole(stored, json.dumps(timings, indent=1))

        # A model only has to rank, so its unit is scaled to the clock by the median candidate.
        scale = median(seconds[config] / costs[config] for config in configs)
        print(f"{entry.text}\n  modelled ms  measured ms  perf_config")
        for config in configs:
            print(f"  {costs[config] * scale * 1e3:11.3f}  {seconds[config] * 1e3:11.3f}  {config}")
        losses.append(seconds[configs[0]] / min(seconds.values()))
        print(f"  The default takes {losses[-1]:.2f}x the time of the fastest.", flush=True)
    if losses:
        print(f"Default against fastest: {geometric_mean(losses):.3f}x, and at worst {max(losses):.3f}x.")
    return 0


if __name__ == "__main__":
    sys.exit(run_tool(main))
