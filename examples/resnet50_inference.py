"""Runs the pretrained microsoft/resnet-50 on PyTorch and on miopen-ir, and compares logits and times.

pip install '.[examples]'
python resnet50_inference.py --batch 8
"""

import argparse
import copy
import sys
import time

import torch
from transformers import ResNetForImageClassification

import miopen_ir.torch

TOLERANCE = 1e-3
PAUSE_SECONDS = 0.03  # Long enough for the other model's threads to stop spinning.


def timed(model, images):
    start = time.perf_counter()
    with torch.no_grad():
        logits = model(images).logits
    return logits, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="microsoft/resnet-50", help="a name on the hub, or a folder")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=224, help="the images' height and width")
    parser.add_argument("--rounds", type=int, default=10, help="the best time of this many is reported")
    parser.add_argument("--channels-last", action="store_true")
    options = parser.parse_args()

    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    stock = ResNetForImageClassification.from_pretrained(options.model).eval().to(memory_format=layout)
    converted = miopen_ir.torch.convert(copy.deepcopy(stock), constant_filters=True)
    torch.manual_seed(0)
    images = torch.randn(options.batch, 3, options.size, options.size).to(memory_format=layout)

    expected, _ = timed(stock, images)
    logits, first = timed(converted, images)
    error = (logits - expected).abs().max().item()
    print(f"first call, which builds the kernels: {first:.1f} s")
    print(f"largest difference in the logits: {error:.1e} (limit {TOLERANCE:.0e})")

    # The models take turns, so that a change in the machine's load affects both.
    times = {stock: [], converted: []}
    for _ in range(options.rounds):
        for model in (stock, converted):
            time.sleep(PAUSE_SECONDS)
            _, seconds = timed(model, images)
            times[model].append(seconds)
    theirs, ours = min(times[stock]), min(times[converted])
    print(f"PyTorch {theirs * 1e3:.1f} ms, miopen-ir {ours * 1e3:.1f} ms: {theirs / ours:.2f}x")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
