"""wav2vec2, converted, against plain PyTorch, on clips that each have a new length.

python benchmarks/speech.py [--shortest 1 --longest 14] [--rounds 12]

Both sides keep what they have planned for a length, so a clip is new only once. Each round is therefore a
process of its own, with an empty kernel cache. The two take turns to go first, and a clip's speed is the
median of its rounds' ratios.
"""

from __future__ import annotations

import argparse
import copy
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from timing import settle

MODEL = "facebook/wav2vec2-base-960h"
SAMPLES_A_SECOND = 16_000
CLIPS, CLIPS_TO_WARM_UP = 20, 3
TOLERANCE = 1e-4  # of the largest logit


def run_round(lengths: list[int], caches: str, number: int) -> NDArray[np.float64]:
    """For each clip: the seconds of PyTorch and of the converted model, and how far their logits differ."""
    import torch
    import transformers

    from miopen_ir.torch import convert

    os.environ["MIOPEN_IR_CACHE_DIR"] = os.path.join(caches, str(number))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    plain = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL).eval()
    # Both are copies, so that neither has its weights in the mapped file.
    models = {"plain": copy.deepcopy(plain), "converted": convert(copy.deepcopy(plain))}
    random, rows = np.random.default_rng(number), []
    for length in lengths:
        clip = torch.from_numpy(random.standard_normal((1, length), np.float32))
        seconds, logits = {}, {}
        for name in sorted(models, reverse=number % 2 == 1):
            settle()
            start = time.perf_counter()
            with torch.no_grad():
                logits[name] = models[name](clip).logits
            seconds[name] = time.perf_counter() - start
        difference = float((logits["plain"] - logits["converted"]).abs().max() / logits["plain"].abs().max())
        assert difference <= TOLERANCE, f"the logits of {length} samples differ by {difference}"
        rows.append((seconds["plain"], seconds["converted"], difference))
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shortest", type=float, default=1, metavar="SECONDS")
    parser.add_argument("--longest", type=float, default=14, metavar="SECONDS")
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    limits = [int(seconds * SAMPLES_A_SECOND) for seconds in (arguments.shortest, arguments.longest)]
    lengths = np.random.default_rng(0).integers(limits[0], limits[1], CLIPS).tolist()
    with TemporaryDirectory() as caches, ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        rounds = np.array(list(processes.map(partial(run_round, lengths, caches), range(arguments.rounds))))

    print("| Samples | PyTorch, s | converted, s | speed | rounds won | best against best | difference |")
    print("|---|---|---|---|---|---|---|")
    speeds = []
    for length, (plain, converted, differences) in zip(lengths, rounds.transpose(1, 2, 0)):
        speeds.append(np.median(plain / converted))
        times = f"{np.median(plain):.3f} | {np.median(converted):.3f}"
        ratios = f"{speeds[-1]:.3f} | {sum(converted <= plain)} | {plain.min() / converted.min():.3f}"
        print(f"| {length} | {times} | {ratios} | {differences.max():.1e} |")
    warm = speeds[CLIPS_TO_WARM_UP:]
    least, mean = min(warm), geometric_mean(warm)
    print(f"After the third clip: at least {least:.3f} (target 1), and {mean:.3f} on average.")


if __name__ == "__main__":
    main()
