"""MIOpenDriver's base commands and flags, and ours beside them: words in, values by long name out."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ACTIVATIONS

MAX_ITERATIONS = 10**6
_MAX_F32 = 3.4028234e38

Values = dict[str, Any]


class UsageError(ArgumentError):
    """Words that do not form a command, as opposed to a command whose problem makes no sense."""


def shorten(text: object) -> str:
    """Users' text, fit for a one-line message."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in str(text)[:61])
    return shown if len(shown) <= 60 else shown[:57] + "..."


def _integer(text: str) -> int:
    found = re.fullmatch(r"([+-]?[0-9]{1,19})(\.0*)?", text)  # real lists have `-F 1.`
    if found is None:
        raise ValueError("a whole number of up to 19 digits")
    return int(found[1])


def _between(low: int, high: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not low <= _integer(text) <= high:
            raise ValueError(f"a number from {low} to {high}")
        return _integer(text)

    return read


def _switch(text: str) -> bool:
    if not re.fullmatch(r"(?i)[01](\.0*)?|true|false", text):
        raise ValueError("0 or 1")
    return text[0] in "1tT"


def _real(text: str) -> float:
    if not re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
        raise ValueError("a number")
    if abs(float(text)) > _MAX_F32:
        raise ValueError("a number that fp32 can hold")
    return float(text)


def _integers(text: str) -> tuple[int, ...]:
    try:
        return tuple(_integer(part.strip()) for part in text.split(","))
    except ValueError:
        raise ValueError("whole numbers with commas between them") from None


def _byte_count(text: str) -> int:
    found = re.fullmatch(r"(?i)([0-9]{1,19})(?:([kmg])(?:i?b)?)?", text)
    if found is None:
        raise ValueError("a number of bytes, such as 0, 65536 or 64M")
    return int(found[1]) << 10 * " kmg".index((found[2] or " ").lower())


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return text.lower()

    return read


@dataclass(frozen=True)
class Flag:
    name: str
    letter: str
    default: Any
    help: str
    read: Callable[[str], Any] = _integer

    def __str__(self) -> str:
        return f"--{self.name} (-{self.letter})" if self.letter else f"--{self.name}"


def _per_axis(stem: str, letters: str, default: int | None, meaning: str) -> list[Flag]:
    return [
        Flag(stem.format(axis[0]), letter.strip(), default, f"{meaning}: {axis}")
        for axis, letter in zip(("depth", "height", "width"), letters)
    ]


_cast = _one_of("fp32", "fp16", "bf16", "fp8", "bf8", "none", "-1")
_STRIDES = "strides in elements, with commas, in the order"

RUN_FLAGS = [
    Flag("iter", "i", 10, "timed runs", _between(1, MAX_ITERATIONS)),
    Flag("verify", "V", True, "compare every element with the reference", _switch),
    Flag("time", "t", False, "print the kernel time", _switch),
    Flag("wall", "w", 0, "print the wall-clock time too", _between(0, 2)),
    Flag("search", "s", False, "tune before running", _switch),
    Flag("dump_output", "o", False, "write each result to a raw file, dump_*_gpu.bin", _switch),
]
COMPILE_FLAGS = [
    Flag("arch", "", None, "the schedule: cpu, cpu:avx2, gpu, or a chip such as gfx906", str),
    Flag("num_cu", "", None, "compute units to plan for", _between(1, 2**20)),
    Flag("perf_config", "", None, "algorithm and tile parameters", str),
    Flag("workspace_limit", "", None, "bytes of scratch memory, such as 0 or 64M", _byte_count),
    Flag("winograd", "", True, "allow the Winograd algorithm", _switch),
]
_EPILOGUE = [
    Flag("alpha", "A", 1.0, "result = alpha * sum + beta * result", _real),
    Flag("beta", "B", 0.0, "see --alpha", _real),
    Flag("activation", "", "none", ", ".join(ACTIVATIONS), _one_of("none", *ACTIVATIONS)),
    Flag("batch_norm", "", False, "inference batch norm, per channel", _switch),
]
_SHARED = [
    Flag("epsilon", "", 1e-5, "batch norm's epsilon", _real),
    Flag("in_bias", "a", None, "raw file of the bias", str),
    *RUN_FLAGS,
    *COMPILE_FLAGS,
]
_CONVOLUTION = [
    Flag("in_channels", "c", 3, "input channels, over all groups"),
    Flag("out_channels", "k", 32, "output channels, over all groups"),
    Flag("group_count", "g", 1, "groups"),
    Flag("spatial_dim", "_", 2, "spatial axes: 1 (width), 2 or 3", _between(1, 3)),
    *_per_axis("in_{}", "!HW", 32, "input size"),
    *_per_axis("fil_{}", "@yx", 3, "filter size"),
    *_per_axis("conv_stride_{}", "#uv", 1, "stride"),
    *_per_axis("dilation_{}", "^lj", 1, "dilation"),
    *_per_axis("pad_{}", "$pq", 0, "padding on both sides"),
    *_per_axis("pad_{}_end", "   ", None, "padding after the data, if it differs"),
    Flag("pad_mode", "z", "default", "default, same or valid", _one_of("default", "same", "valid")),
    Flag("flip", "", False, "true convolution: reverse the filter's spatial axes", _switch),
    Flag("in_layout", "I", None, "NCHW (default), NHWC, NDHWC, or any order such as N01GC", str),
    Flag("fil_layout", "f", None, "as --in_layout; NHWC is KYXC", str),
    Flag("out_layout", "O", None, "as --in_layout", str),
    Flag("in_strides", "", None, f"{_STRIDES} N,C,H,W", _integers),
    Flag("fil_strides", "", None, f"{_STRIDES} K,C,Y,X", _integers),
    Flag("out_strides", "", None, f"{_STRIDES} N,K,H,W", _integers),
    Flag("in_cast_type", "U", None, "round x first: fp32, fp16, bf16, fp8 or bf8", _cast),
    Flag("wei_cast_type", "R", None, "the same for the filter", _cast),
    Flag("out_cast_type", "T", None, "the same for dy", _cast),
    Flag("in_data", "d", None, "raw file of x", str),
    Flag("weights", "e", None, "raw file of the filter", str),
    Flag("pad_val", "r", 0, "no effect: padding is zero"),
    Flag("printconv", "P", 1, "no effect"),
]
_CONV = [
    Flag("forw", "F", 0, "sum of 1 forward, 2 data, 4 weight, 8 bias gradient; 0 is 7", _between(0, 15)),
    Flag("batchsize", "n", 100, "batch size"),
    *_CONVOLUTION,
    Flag("mode", "m", "conv", "conv, or trans for a transposed convolution", _one_of("conv", "trans")),
    *_per_axis("trans_output_pad_{}", "%YX", 0, "output padding of -m trans"),
    Flag("bias", "b", False, "add a bias; backward also gives its gradient", _switch),
    *_EPILOGUE,
    Flag("dout_data", "D", None, "raw file of dy", str),
    Flag("solution", "S", None, "no effect: see --perf_config", str),
    Flag("gpualloc", "G", 0, "no effect"),
    Flag("verification_cache", "C", None, "no effect", str),
    Flag("tensor_vect", "Z", 0, "no effect: tensors are never vectorized"),
    Flag("vector_length", "L", 1, "no effect"),
]
_GEMM = [
    Flag("a_h", "m", 256, "rows of A and C"),
    Flag("a_w", "k", 256, "columns of A, rows of B"),
    Flag("b_w", "n", 256, "columns of B and C"),
    Flag("batch_count", "b", 1, "matrices in the batch"),
    Flag("transA", "u", False, "A is stored transposed", _switch),
    Flag("transB", "v", False, "B is stored transposed", _switch),
    Flag("isColMajor", "C", False, "all three are column-major", _switch),
    Flag("forw", "F", 1, "a GEMM has only the forward direction", _between(0, 1)),
    Flag("bias", "", False, "add a bias per column", _switch),
    *_EPILOGUE,
    *(Flag(f"{m}_strides", "", None, f"{_STRIDES} batch,row,column", _integers) for m in "abc"),
    *(Flag(f"{m}_data", "", None, f"raw file of {m.upper()}", str) for m in "abc"),
]
_FUSED = [
    Flag("fusion_mode", "F", 0, "0 cbna, 1 cna, 2 na, 3 cn, 4 cba, 5 ca, 6 cb", _between(0, 6)),
    Flag("activMode", "m", 3, "0 none, 1 sigmoid, 2 tanh, 3 ReLU"),
    Flag("bnMode", "M", 1, "1: batch norm is per channel", _between(0, 1)),
    *(
        Flag(f"activ_{name}", name[0].upper(), 1.0, "a parameter of the activation; tanh takes only 1", _real)
        for name in ("alpha", "beta", "gamma")
    ),
    Flag("batchsize", "n", 32, "batch size"),
    *_CONVOLUTION,
]


class Family:
    """The base commands that differ only in their element type, and the flags that they take."""

    def __init__(self, name: str, flags: Sequence[Flag], aliases: Mapping[str, str]) -> None:
        self.name = name
        self.flags = {flag.name: flag for flag in [*flags, *_SHARED]}
        self.defaults: Values = {name: flag.default for name, flag in self.flags.items()}
        self._spellings = {f"--{name}": flag for name, flag in self.flags.items()}
        self._spellings |= {f"-{flag.letter}": flag for flag in self.flags.values() if flag.letter}
        self._spellings |= {f"--{alias}": self.flags[name] for alias, name in aliases.items()}

    def find(self, word: str) -> Flag | None:
        return self._spellings.get(word[:2] + word[2:].replace("-", "_"))

    def read(self, words: Sequence[str], *others: Family) -> Values:
        """The flags that were given; the last repeat wins. Long flags may also be those of `others`."""
        values: Values = {}
        rest = iter(words)
        for word in rest:
            spelling, equals, text = word.partition("=")
            families = (self, *others) if word.startswith("--") else (self,)
            flag = next(filter(None, (family.find(spelling) for family in families)), None)
            if flag is None:
                raise UsageError(self._complaint(spelling or word))
            value = text if equals else next(rest, None)
            if value is None or (value.startswith("-") and self.find(value)):
                raise UsageError(f"{flag} has no value")
            try:
                values[flag.name] = flag.read(value)
            except ValueError as wanted:
                raise UsageError(f"{flag} takes {wanted}, not '{shorten(value)}'") from None
        return values

    def _complaint(self, word: str) -> str:
        if not word.startswith("-"):
            return f"expected a flag, but found '{shorten(word)}'"
        from difflib import get_close_matches

        close = get_close_matches(word[:40], [f"--{name}" for name in self.flags], 1, 0.75)
        return f"{self.name} has no flag {shorten(word)}" + (f"; did you mean {close[0]}?" if close else "")


_OLD_NAMES = {"conv_stride_0": "conv_stride_h", "conv_stride_1": "conv_stride_w"}
CONV = Family("conv", _CONV, _OLD_NAMES)
GEMM = Family("gemm", _GEMM, {})
FUSED = Family("CBAInfer", _FUSED, _OLD_NAMES | {n: f"activ_{n}" for n in ("alpha", "beta", "gamma")})
FAMILIES = (CONV, GEMM, FUSED)

TYPE_SUFFIXES = {
    DType.F32: "",
    DType.F16: "fp16",
    DType.BF16: "bfp16",
    DType.I8: "int8",
    DType.FP8: "fp8",
    DType.BF8: "bfp8",
}
BASES = {
    family.name + suffix: (family, dtype)
    for family in FAMILIES
    for dtype, suffix in [*TYPE_SUFFIXES.items(), (DType.F32, "fp32")]
}


@dataclass(frozen=True)
class Invocation:
    """A command whose words were understood, before anyone asks whether its problem makes sense."""

    family: Family
    dtype: DType
    given: Values

    @staticmethod
    def read(words: Sequence[str]) -> Invocation:
        """With no base command, as in rocMLIR's lists, it is `conv`."""
        if not words:
            raise UsageError("the command is empty")
        base, *rest = ("conv", *words) if words[0].startswith("-") else words
        if base not in BASES:
            raise UsageError(
                f"unknown base command '{shorten(base)}'; choose conv, gemm or CBAInfer, "
                f"alone or followed by {', '.join(filter(None, TYPE_SUFFIXES.values()))}"
            )
        family, dtype = BASES[base]
        return Invocation(family, dtype, family.read(rest))

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, self.family.defaults[name])

    def updated(self, values: Values) -> Invocation:
        return replace(self, given=self.given | values)
