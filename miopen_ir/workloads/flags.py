"""MIOpenDriver's base commands and flags, with ours beside them, and how a command's words are read.

A base command, such as `convfp16`, names a family of flags and an element type.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ACTIVATIONS
from miopen_ir.workloads.flag_values import between, byte_count, integer, integers, one_of, real, switch

MAX_ITERATIONS = 10**6

Values = dict[str, Any]  # The values of flags, by their long names.


class UsageError(ArgumentError):
    """Words that do not form a command, as opposed to a command whose problem makes no sense."""


def shorten(text: object) -> str:
    """Users' text, fit for a one-line message."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in str(text)[:61])
    return shown if len(shown) <= 60 else shown[:57] + "..."


@dataclass(frozen=True)
class Flag:
    """A flag is written `--name` or, if it has a letter, `-letter`. `read` turns its text into a value."""

    name: str
    letter: str
    default: Any
    help: str
    read: Callable[[str], Any] = integer

    def __str__(self) -> str:
        return f"--{self.name} (-{self.letter})" if self.letter else f"--{self.name}"


def _per_axis(stem: str, letters: str, default: int | None, meaning: str) -> list[Flag]:
    """Flags for depth, height and width. `stem` has `{}` for the axis, and a space in `letters` is none."""
    return [
        Flag(stem.format(axis[0]), letter.strip(), default, f"{meaning}: {axis}")
        for axis, letter in zip(("depth", "height", "width"), letters)
    ]


def _pad_mode(text: str) -> str:
    # MIOpenDriver's fused commands call the default mode `conv`.
    return "default" if text == "conv" else one_of("default", "same", "valid")(text)


_cast = one_of("fp32", "fp16", "bf16", "fp8", "bf8", "none", "-1")
_STRIDES = "strides in elements, with commas, in the order"

RUN_FLAGS = [
    Flag("iter", "i", 10, "timed runs", between(1, MAX_ITERATIONS)),
    Flag("verify", "V", True, "compare every element with the reference", switch),
    Flag("time", "t", False, "print the kernel time", switch),
    Flag("wall", "w", 0, "print the wall-clock time too", between(0, 2)),
    Flag("search", "s", False, "tune before running", switch),
    Flag("dump_output", "o", False, "write each result to a raw file, dump_*_gpu.bin", switch),
]
COMPILE_FLAGS = [
    Flag("arch", "", None, "the schedule: cpu, cpu:avx2, gpu, or a chip such as gfx906", str),
    Flag("num_cu", "", None, "compute units to plan for", between(1, 2**20)),
    Flag("perf_config", "", None, "algorithm and tile parameters", str),
    Flag("workspace_limit", "", None, "bytes of scratch memory, such as 0 or 64M", byte_count),
    Flag("winograd", "", True, "allow the Winograd algorithm", switch),
    Flag("matrix_instructions", "", None, "use a GPU's matrix instructions: on or off", switch),
]
_EPILOGUE = [
    Flag("alpha", "A", 1.0, "result = alpha * sum + beta * result", real),
    Flag("beta", "B", 0.0, "see --alpha", real),
    Flag("activation", "", "none", ", ".join(ACTIVATIONS), one_of("none", *ACTIVATIONS)),
    Flag("batch_norm", "", False, "inference batch norm, per channel", switch),
]
_SHARED = [
    Flag("epsilon", "", 1e-5, "batch norm's epsilon", real),
    Flag("in_bias", "a", None, "raw file of the bias", str),
    Flag("gpubuffer_check", "~", 0, "no effect"),
    Flag("use_hip_graph", "Q", 0, "no effect"),
    *RUN_FLAGS,
    *COMPILE_FLAGS,
]
_CONVOLUTION = [
    Flag("in_channels", "c", 3, "input channels, over all groups"),
    Flag("out_channels", "k", 32, "output channels, over all groups"),
    Flag("group_count", "g", 1, "groups"),
    Flag("spatial_dim", "_", 2, "spatial axes: 1 (width), 2 or 3", between(1, 3)),
    *_per_axis("in_{}", "!HW", 32, "input size"),
    *_per_axis("fil_{}", "@yx", 3, "filter size"),
    *_per_axis("conv_stride_{}", "#uv", 1, "stride"),
    *_per_axis("dilation_{}", "^lj", 1, "dilation"),
    *_per_axis("pad_{}", "$pq", 0, "padding on both sides"),
    *_per_axis("pad_{}_end", "   ", None, "padding after the data, if it differs"),
    Flag("pad_mode", "z", "default", "default, same or valid", _pad_mode),
    Flag("flip", "", False, "true convolution: reverse the filter's spatial axes", switch),
    Flag("in_layout", "I", None, "NCHW (default), NHWC, NDHWC, or any order such as N01GC", str),
    Flag("fil_layout", "f", None, "as --in_layout; NHWC is KYXC", str),
    Flag("out_layout", "O", None, "as --in_layout", str),
    Flag("in_strides", "", None, f"{_STRIDES} N,C,H,W", integers),
    Flag("fil_strides", "", None, f"{_STRIDES} K,C,Y,X", integers),
    Flag("out_strides", "", None, f"{_STRIDES} N,K,H,W", integers),
    Flag("in_cast_type", "U", None, "round x first: fp32, fp16, bf16, fp8 or bf8", _cast),
    Flag("wei_cast_type", "R", None, "the same for the filter", _cast),
    Flag("out_cast_type", "T", None, "the same for dy", _cast),
    Flag("in_data", "d", None, "raw file of x", str),
    Flag("weights", "e", None, "raw file of the filter", str),
    Flag("pad_val", "r", 0, "no effect: padding is zero"),
    Flag("printconv", "P", 1, "no effect"),
    Flag("solution", "S", None, "no effect: see --perf_config", str),
]
_CONV = [
    Flag("forw", "F", 0, "sum of 1 forward, 2 data, 4 weight, 8 bias gradient; 0 is 7", between(0, 15)),
    Flag("batchsize", "n", 100, "batch size"),
    *_CONVOLUTION,
    Flag("mode", "m", "conv", "conv, or trans for a transposed convolution", one_of("conv", "trans")),
    *_per_axis("trans_output_pad_{}", "%YX", 0, "output padding of -m trans"),
    Flag("bias", "b", False, "add a bias; backward also gives its gradient", switch),
    *_EPILOGUE,
    Flag("dout_data", "D", None, "raw file of dy", str),
    Flag("gpualloc", "G", 0, "no effect"),
    Flag("verification_cache", "C", None, "no effect", str),
    Flag("tensor_vect", "Z", 0, "no effect: tensors are never vectorized"),
    Flag("vector_length", "L", 1, "no effect"),
    Flag("math_type", "M", -1, "no effect: fp32 is never computed as TF32"),
    Flag("tuning_policy", "&", 0, "no effect: see --search"),
    Flag("init_output_nan", "N", 0, "no effect"),
    Flag("supportsSplitK", "", None, "no effect: a hint to rocMLIR's tuner", switch),
]
_GEMM = [
    Flag("a_h", "m", 256, "rows of A and C"),
    Flag("a_w", "k", 256, "columns of A, rows of B"),
    Flag("b_w", "n", 256, "columns of B and C"),
    Flag("batch_count", "b", 1, "matrices in the batch"),
    Flag("transA", "u", False, "A is stored transposed", switch),
    Flag("transB", "v", False, "B is stored transposed", switch),
    Flag("isColMajor", "C", False, "all three are column-major", switch),
    Flag("forw", "F", 1, "a GEMM has only the forward direction", between(0, 1)),
    Flag("bias", "", False, "add a bias per column", switch),
    *_EPILOGUE,
    *(Flag(f"{m}_strides", "", None, f"{_STRIDES} batch,row,column", integers) for m in "abc"),
    *(Flag(f"{m}_data", "", None, f"raw file of {m.upper()}", str) for m in "abc"),
]
_FUSED = [
    Flag("fusion_mode", "F", 0, "0 cbna, 1 cna, 2 na, 3 cn, 4 cba, 5 ca, 6 cb; also -J", between(0, 6)),
    Flag("activMode", "m", 3, "0 none, 1 sigmoid, 2 tanh, 3 ReLU"),
    Flag("bnMode", "M", 1, "1: batch norm is per channel", between(0, 1)),
    *(
        Flag(f"activ_{name}", name[0].upper(), 1.0, "a parameter of the activation; tanh takes only 1", real)
        for name in ("alpha", "beta", "gamma")
    ),
    Flag("batchsize", "n", 32, "batch size"),
    Flag("dot_graph", "D", None, "no effect", str),
    *_CONVOLUTION,
]


class Family:
    """The base commands that differ only in their element type, and the flags that they take."""

    def __init__(self, name: str, flags: Sequence[Flag], aliases: Mapping[str, str]) -> None:
        """`aliases` maps further spellings to the long names of their flags."""
        self.name = name
        self.flags = {flag.name: flag for flag in [*flags, *_SHARED]}
        self.defaults: Values = {name: flag.default for name, flag in self.flags.items()}
        self._spellings = {f"--{name}": flag for name, flag in self.flags.items()}
        self._spellings |= {f"-{flag.letter}": flag for flag in self.flags.values() if flag.letter}
        self._spellings |= {alias: self.flags[name] for alias, name in aliases.items()}

    def find(self, word: str) -> Flag | None:
        """The flag that `word` spells. Inside a long name, a dash may stand for an underscore."""
        return self._spellings.get(word[:2] + word[2:].replace("-", "_"))

    def read(self, words: Sequence[str], *others: Family) -> Values:
        """The flags that were given; the last repeat wins. Long flags may also be those of `others`."""
        values: Values = {}
        rest = iter(words)
        for word in rest:
            spelling, equals, text = word.partition("=")
            families = (self, *others) if word.startswith("--") else (self,)
            flag = next((known for family in families if (known := family.find(spelling))), None)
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

        close = get_close_matches(word[:40], [f"--{name}" for name in self.flags], n=1, cutoff=0.75)
        return f"{self.name} has no flag {shorten(word)}" + (f"; did you mean {close[0]}?" if close else "")


_OLD_NAMES = {"--conv_stride_0": "conv_stride_h", "--conv_stride_1": "conv_stride_w"}
_ACTIVATION_NAMES = {f"--{name}": f"activ_{name}" for name in ("alpha", "beta", "gamma")}
# MIOpen's releases disagree on the letters of use_hip_graph and fusion_mode.
CONV = Family("conv", _CONV, _OLD_NAMES | {"-J": "use_hip_graph", "-supportsSplitK": "supportsSplitK"})
GEMM = Family("gemm", _GEMM, {})
FUSED = Family("CBAInfer", _FUSED, _OLD_NAMES | _ACTIVATION_NAMES | {"-J": "fusion_mode"})
FAMILIES = (CONV, GEMM, FUSED)

TYPE_SUFFIXES = {
    DType.F32: "",
    DType.F16: "fp16",
    DType.BF16: "bfp16",
    DType.I8: "int8",
    DType.FP8: "fp8",
    DType.BF8: "bfp8",
}
# rocMLIR names the types of both operands, and calls bfp8 bf8.
_OTHER_SUFFIXES = {"fp32": DType.F32, "fp8_fp8": DType.FP8, "bf8": DType.BF8, "bf8_bf8": DType.BF8}
_SUFFIXES = {suffix: dtype for dtype, suffix in TYPE_SUFFIXES.items()} | _OTHER_SUFFIXES
_STEMS = {family.name: family for family in FAMILIES} | {"CAInfer": FUSED}
_CONVOLUTION_AND_ACTIVATION = 5  # The fusion mode of `CAInfer`, unless the command names another.
BASE_STEMS = tuple(_STEMS)
BASES = {
    stem + suffix: (family, dtype) for stem, family in _STEMS.items() for suffix, dtype in _SUFFIXES.items()
}


@dataclass(frozen=True)
class Invocation:
    """A command whose words were understood. Whether its problem makes sense is checked later."""

    family: Family
    dtype: DType
    given: Values

    @staticmethod
    def read(words: Sequence[str]) -> Invocation:
        """Reads a base command and its flags. Without one, as in rocMLIR's lists, it is `conv`."""
        if not words:
            raise UsageError("the command is empty")
        base, *rest = ("conv", *words) if words[0].startswith("-") else words
        if base in ("convfp8_bf8", "convbf8_fp8"):
            raise UsageError(f"{base} is not supported: the data and the filter must have the same type")
        if base not in BASES:
            raise UsageError(
                f"unknown base command '{shorten(base)}'; choose conv, gemm or CBAInfer, "
                f"alone or followed by {', '.join(filter(None, TYPE_SUFFIXES.values()))}"
            )
        family, dtype = BASES[base]
        implied = {"fusion_mode": _CONVOLUTION_AND_ACTIVATION} if base.startswith("CAInfer") else {}
        return Invocation(family, dtype, implied | family.read(rest))

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, self.family.defaults[name])

    def updated(self, values: Values) -> Invocation:
        return replace(self, given=self.given | values)
