"""rocmlir-gen's flags for the host program that it prints around a kernel, and for its own compiler.

miopen-gen prints no host program: `-pv` runs the kernel at once. So that upstream's command lines still work,
these flags are all taken. Each is either followed, or gets a remark that says why it has no meaning here.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import NamedTuple

from miopen_ir.tools.llvm_flags import LlvmStyleParser


class _Idle(NamedTuple):
    """Flags that change nothing here, and the reason."""

    reason: str
    switches: tuple[str, ...] = ()
    with_a_value: tuple[str, ...] = ()


_IDLE_FLAGS = (
    _Idle(
        "no host program is printed; add -pv, or give the IR to miopen-run",
        switches=("-ph", "-host-harness", "-host", "-cpu-kernels", "-prc", "-clone-harness"),
        with_a_value=("-fut", "-func-under-test"),
    ),
    _Idle(
        "tensors are not printed; miopen-run --outputs saves them",
        switches=("-pr", "-print-results", "-pi", "-print-inputs", "-pvr", "-print-validation-results"),
    ),
    _Idle(
        "-pv draws its own random data, to suit the types; miopen-run --inputs runs on yours",
        with_a_value=("-rand_type", "-rand_side", "-rand_min", "-rand_max", "-rand_min_int", "-rand_max_int"),
    ),
    _Idle("-pv runs on the default device, which MIOPEN_IR_DEVICE sets", with_a_value=("-device", "-dev")),
    _Idle(
        "-pv derives each element's tolerance from its terms, and reports the worst element",
        switches=("-verifier-keep-perf-config",),
        with_a_value=(
            *("-RMS_threshold", "-absDiff_threshold", "-relDiff_threshold"),
            *("-print-verify-results", "-p_verify"),
        ),
    ),
    _Idle(
        "the kernels are OpenCL C, and use none of these instructions",
        with_a_value=(
            *("-dot", "-atomic_add", "-atomic_add_f16", "-atomic_add_bf16", "-atomic_fmax_f32"),
            *("-direct_to_lds_32b", "-direct_to_lds_128b"),
        ),
    ),
    _Idle(
        "it steers a part of rocMLIR's compiler that ours does not have",
        switches=("-disable-split-k-for-tuning", "-reverse_grid", "-apply-bufferization-pipeline"),
        with_a_value=("-num_chiplets", "-schedule_version"),
    ),
)


def add_harness_flags(parser: LlvmStyleParser) -> None:
    group = parser.add_argument_group(
        "running", "rocmlir-gen's other flags, such as -ph and -pr, get a remark on why they change nothing."
    )
    parser.add_switch("-pv", group=group, help="run on the device and verify, in place of printing")
    group.add_argument("-rand", metavar="SEED", help="the seed of the data for -pv")
    group.add_argument("--kernel-repeats", type=int, default=1, metavar="N", help="how often -pv runs it")
    # Upstream has several references to verify against. We have one.
    parser.add_switch("-pv_with_mlir", "-pv_with_cpp", "-pv_with_gpu", help=argparse.SUPPRESS)
    parser.add_argument("-verifier", help=argparse.SUPPRESS)
    for idle in _IDLE_FLAGS:
        for flag in idle.switches:
            parser.add_switch(flag, help=argparse.SUPPRESS)
        for flag in idle.with_a_value:
            parser.add_argument(flag, help=argparse.SUPPRESS)


def wants_verification(arguments: argparse.Namespace) -> bool:
    return bool(arguments.pv or arguments.pv_with_mlir or arguments.verifier not in (None, "", "none"))


def seed_of(arguments: argparse.Namespace) -> int:
    return int(arguments.rand) if _is_seed(arguments.rand) else 0


def _is_seed(text: str | None) -> bool:
    return text is not None and text.isdecimal() and len(text) < len(str(2**64))


def remarks_on_idle_flags(arguments: argparse.Namespace) -> Iterator[str]:
    for idle in _IDLE_FLAGS:
        for flag in (*idle.switches, *idle.with_a_value):
            if getattr(arguments, flag.removeprefix("-").replace("-", "_")):
                yield f"{flag} has no effect: {idle.reason}"
    if arguments.rand is not None and not wants_verification(arguments):
        yield "-rand has no effect: only -pv uses data"
    elif arguments.rand is not None and not _is_seed(arguments.rand):
        yield f"-rand {arguments.rand} has no effect: the data of -pv is random, and its seed a number"
