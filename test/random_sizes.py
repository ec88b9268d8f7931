"""Random problems with run-time sizes, and the sizes at which to run them."""

import random
from dataclasses import replace

from miopen_ir.model.layout import Layout
from miopen_ir.model.open_problems import openable_sizes, opened, problem_at, problem_symbols
from miopen_ir.model.plan import Plan
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.verification.running import run_and_verify

# Vectors and tiles end at these, or just before or after them.
EDGES = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 64, 65]
MAX_FLOPS = 4e7


def randomly_opened(problem, seed):
    """The problem with packed tensors, and with all its sizes open, or its batch, or some."""
    rng = random.Random(f"open {seed}")
    tensors = [tensor for tensor in problem.tensors.values() if len(tensor.dims) > 1]
    problem = replace(problem, **{f"{tensor.name}_layout": Layout(tensor.layout.order) for tensor in tensors})
    names = list(openable_sizes(problem))
    return opened(problem, rng.choice([names, names, names, names[:1], names[1:], [rng.choice(names)]]))


def sizes_to_try(general, seed, count):
    """The least sizes, the typical ones, and then random ones, most of which lie at some edge."""
    rng, symbols = random.Random(f"sizes {seed}"), problem_symbols(general)
    found = [{size.name: size.low for size in symbols}, {size.name: size.typical for size in symbols}]
    for _ in range(20 * count):
        edges = EDGES[: rng.randint(4, len(EDGES))]
        sizes = {size.name: max(size.low, rng.choice([1, size.low + 1, *edges])) for size in symbols}
        if sizes not in found and problem_at(general, sizes).flops < MAX_FLOPS:
            found.append(sizes)
    return found[:count]


def check_at_many_sizes(general, executable, seed, count=8):
    stored = Plan((executable.general,)).to_json()
    assert Plan.from_json(stored).to_json() == stored
    # A kernel refuses a sum that is far longer than the one that its levels were planned for.
    accepted = list(filter(executable.general.accepts, sizes_to_try(general, seed, count)))
    assert len(accepted) > len(sizes_to_try(general, seed, count)) // 2
    for index, sizes in enumerate(accepted):
        report = run_and_verify(
            problem_at(general, sizes), executable.at(sizes), seed=seed, integers=index % 2 == 1
        )
        assert report.ok, f"{problem_to_text(general)}\n{executable.function.perf_config}\n{sizes}: {report}"
