"""rocMLIR's GEMM lines: `-t f16 -out_datatype f16 -transA false -transB true -g 1 -m 24 -n 40 -k 16`.

Its convolution lines are driver commands, and need no reader of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import GemmProblem
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.flag_values import integer, one_of, switch
from miopen_ir.workloads.flags import shorten

_TYPES = {
    "f32": DType.F32,
    "f16": DType.F16,
    "bf16": DType.BF16,
    "i8": DType.I8,
    "fp8": DType.FP8,
    "fp8_fp8": DType.FP8,
    "bf8": DType.BF8,
    "bf8_bf8": DType.BF8,
}
_TRANSPOSES = ("transA", "transB", "transC", "transO")  # The result is C, and in later releases O.
_READERS: dict[str, Callable[[str], Any]] = {
    "t": one_of(*_TYPES),
    "out_datatype": str,
    "operation": one_of("gemm", "attention"),
    **dict.fromkeys(("g", "m", "n", "k"), integer),
    **dict.fromkeys(_TRANSPOSES, switch),
    # These say how rocMLIR is to compile the problem, and do not change it.
    **dict.fromkeys(("supportsSplitK", "arch", "num_cu", "num_chiplets", "perf_config"), str),
}
_HOST_CODE_SWITCHES = ("ph", "pv", "pv_with_gpu", "pv_with_mlir", "pv_with_cpp", "pr")


def _name(word: str) -> str:
    """The name of the flag that this word is, or "". LLVM's tools take one dash or two."""
    return word.lstrip("-").partition("=")[0] if word.startswith("-") else ""


def is_gemm_flag(word: str) -> bool:
    """Whether this is a flag that rocMLIR's GEMM has and MIOpenDriver's lacks, which has `--transA`."""
    return _name(word) == "out_datatype" or (_name(word) in _TRANSPOSES and not word.startswith("--"))


def looks_like_gemm(words: Sequence[str]) -> bool:
    names = set(map(_name, words))
    has_sizes = {"m", "n", "k"} <= names and not names & {"c", "x", "y"}
    return has_sizes or (any(map(is_gemm_flag, words)) and "seq_len_q" not in names)


def read_gemm(number: int, words: Sequence[str]) -> list[Finding]:
    """The last finding is the one for the GEMM itself. A warning may come before it."""
    try:
        given = _read_flags(words)
        if given.get("operation", "gemm") != "gemm":
            return [Skipped(number)]
        if missing := [size for size in "mnk" if size not in given]:
            raise ArgumentError(f"this GEMM of rocMLIR's has no -{missing[0]}")
        problem = GemmProblem(
            batch=given.get("g", 1),
            m=given["m"],
            n=given["n"],
            k=given["k"],
            dtype=_TYPES[given.get("t", "f32")],
            a_layout=Layout("gkm" if given.get("transA") else "gmk"),
            b_layout=Layout("gnk" if given.get("transB") else "gkn"),
            c_layout=Layout("gnm" if given.get("transC") or given.get("transO") else "gmn"),
        )
    except ArgumentError as error:
        return [Note(number, str(error))]
    result = problem.result.dtype
    wanted = given.get("out_datatype", str(result))
    if _TYPES.get(wanted, wanted) == result:
        return [Found.of(number, problem)]
    message = (
        f"-out_datatype {shorten(wanted)} has no effect: a product of {problem.dtype} is stored as {result}"
    )
    return [Note.warning(number, message), Found.of(number, problem)]


def _read_flags(words: Sequence[str]) -> dict[str, Any]:
    given = {}
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        name = _name(word)
        if name in _HOST_CODE_SWITCHES:
            continue
        if name not in _READERS:
            raise ArgumentError(
                f"'{shorten(word)}' is not among the flags of rocMLIR's GEMM that can be read"
            )
        if "=" in word:
            text = word.partition("=")[2]
        elif rest and not rest[-1].startswith("-"):
            text = rest.pop()
        elif name in _TRANSPOSES:
            text = "true"
        else:
            raise ArgumentError(f"-{name} has no value")
        try:
            given[name] = _READERS[name](text)
        except ValueError as wanted:
            raise ArgumentError(f"-{name} takes {wanted}, not '{shorten(text)}'") from None
    return given
