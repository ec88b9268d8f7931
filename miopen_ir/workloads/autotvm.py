"""AutoTVM's tuning logs, versions 0.1 and 0.2, as a source of shapes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ConvProblem, Epilogue, GemmProblem
from miopen_ir.workloads.findings import Finding, Found, Note, PerSample, Skipped, check_depth
from miopen_ir.workloads.flags import shorten
from miopen_ir.workloads.layout_names import read_layout

_RECORD = re.compile(r'\{.*?"(?:i|input)"\s*:\s*\[')
_CONVOLUTION = re.compile(r"(?:^|_)conv([123])d")
_DATA_LAYOUT = re.compile(r"NC?D?H?WC?|HWCN|HWNC")


@dataclass(frozen=True)
class _Tensor:
    shape: tuple[int, ...]
    dtype: DType


def is_record(line: str) -> bool:
    return _RECORD.match(line, 0, 4096) is not None or line.startswith('{"i')


def read_record(number: int, line: str) -> Finding:
    try:
        record, end = json.JSONDecoder().raw_decode(line)
    except json.JSONDecodeError as error:
        return Note(number, f"the record is not valid JSON: {error.msg.lower()} at column {error.colno}")
    except (RecursionError, ValueError):
        return Note(number, "the record is nested too deeply, or has a number that is too long")
    if not re.fullmatch(r"[\s,]*(#.*)?", line[end:]):
        return Note(number, f"more text follows the record, at column {end + 1}")
    try:
        return _read(number, record)
    except ArgumentError as error:
        return Note(number, str(error))
    except (LookupError, TypeError, ValueError, AttributeError):
        return Note(number, "the record does not have the fields of an AutoTVM log, version 0.1 or 0.2")


def _read(number: int, record: dict[str, Any]) -> Finding:
    if "input" in record:  # Version 0.2.
        _, task, arguments, *_ = record["input"]
    elif "i" not in record:
        return Skipped(number)
    elif isinstance(record["i"][0], list):
        return Note.warning(0, "auto-scheduler records are another format, and were skipped")
    else:
        # Version 0.1. Its field `workload` is read, because the order of `args` varies by back end.
        task, *arguments = record["i"][4]
    name = task.partition(".")[0].lower()
    if rank := _CONVOLUTION.search(name):
        return Found.of(number, _convolution(name, int(rank[1]), arguments), task)
    if name.startswith("dense"):
        return Found.of(number, _dense(arguments), task, PerSample("a_h", 1))
    if name.startswith("batch_matmul"):
        return Found.of(number, _batch_matmul(arguments), task)
    return Skipped(number)


def _tensor(item: Any, role: str, rank: int) -> _Tensor:
    """Reads `["TENSOR", sizes, type]`, or version 0.1's `[*sizes, type]`."""
    *shape, dtype = [*item[1], item[2]] if item[0] == "TENSOR" else item
    if len(shape) != rank:
        raise ArgumentError(f"the {role} has the shape {shorten(shape)}, but needs {rank} dimensions")
    return _Tensor(_integers(shape, f"{role}'s shape"), DType.parse(shorten(dtype)))


def _integers(items: Any, role: str) -> tuple[int, ...]:
    if not all(type(item) is int for item in items):
        raise ArgumentError(f"the {role} must be whole numbers, but is {shorten(items)}")
    return tuple(items)


def _per_axis(item: Any, role: str, rank: int) -> tuple[int, ...]:
    return _integers(item if isinstance(item, list) else [item] * rank, role)


def _operand_type(first: _Tensor, second: _Tensor) -> DType:
    if first.dtype != second.dtype:
        raise ArgumentError(f"the operands have different types, {first.dtype} and {second.dtype}")
    return first.dtype


def _dense(arguments: list[Any]) -> GemmProblem:
    data, weight = _tensor(arguments[0], "data", 2), _tensor(arguments[1], "weight", 2)
    (m, k), (n, depth) = data.shape, weight.shape
    check_depth(k, depth)
    epilogue = Epilogue(bias=len(arguments) > 2 and isinstance(arguments[2], list))
    return GemmProblem(
        m=m, n=n, k=k, dtype=_operand_type(data, weight), b_layout=Layout("gnk"), epilogue=epilogue
    )


def _batch_matmul(arguments: list[Any]) -> GemmProblem:
    a, b = _tensor(arguments[0], "first operand", 3), _tensor(arguments[1], "second operand", 3)
    transpose_a, transpose_b = arguments[4:6] if len(arguments) >= 6 else (False, True)
    a_order = "gkm" if transpose_a else "gmk"
    b_order = "gnk" if transpose_b else "gkn"
    a_sizes, b_sizes = dict(zip(a_order, a.shape)), dict(zip(b_order, b.shape))
    check_depth(a_sizes["k"], b_sizes["k"])
    if a_sizes["g"] != b_sizes["g"] and 1 not in (a_sizes["g"], b_sizes["g"]):
        raise ArgumentError(f"the operands have batches of {a_sizes['g']} and {b_sizes['g']} matrices")
    problem = GemmProblem(
        batch=max(a_sizes["g"], b_sizes["g"]),
        m=a_sizes["m"],
        n=b_sizes["n"],
        k=a_sizes["k"],
        dtype=_operand_type(a, b),
        a_layout=Layout(a_order),
        b_layout=Layout(b_order),
    )
    # An operand with only one matrix serves the whole batch, so its batch stride is 0.
    shared = [name for name, size in (("a", a_sizes["g"]), ("b", b_sizes["g"])) if size < problem.batch]
    return problem.with_strides({name: (0, *problem.tensors[name].strides[1:]) for name in shared})


def _convolution(task: str, rank: int, arguments: list[Any]) -> ConvProblem:
    data, weight = _tensor(arguments[0], "data", rank + 2), _tensor(arguments[1], "filter", rank + 2)
    stride, padding, *rest = arguments[2:]
    # The rest varies by task. Among layouts and types, its numbers are always the dilation (or, if
    # transposed, the output padding) and then the groups.
    numbers = [item for item in rest if isinstance(item, int | list)]
    layouts = [item for item in rest if isinstance(item, str) and _DATA_LAYOUT.fullmatch(item)]
    layouts += [word for word in task.upper().split("_") if _DATA_LAYOUT.fullmatch(word)]
    axes = "DHW"[-rank:]
    order = next((name for name in layouts if len(name) == rank + 2), "NC" + axes)
    if order.startswith("NC"):
        filter_order = "NC" + axes
    else:  # The filter is HWIO. A depthwise one has the channel and then the multiplier last.
        filter_order = axes + ("NC" if "depthwise" in task or "hwnc" in task else "CN")
    size, taps = dict(zip(order, data.shape)), dict(zip(filter_order, weight.shape))
    transposed = "transpose" in task
    first_numbers = _per_axis(numbers.pop(0), "dilation or output padding", rank) if numbers else ()
    groups = _integers(numbers[:1], "number of groups")[0] if numbers else 1
    if "depthwise" in task:
        groups, channels, out_channels = size["C"], taps["N"], taps["N"] * taps["C"]
        filter_order = filter_order if order.startswith("NC") else axes + "CN"
    elif transposed:
        channels, out_channels = taps["N"], taps["C"] * groups
    else:
        channels, out_channels = taps["C"] * groups, taps["N"]
    if channels != size["C"]:
        raise ArgumentError(f"the data has {size['C']} channels, but the filter is for {channels}")
    input_size, filter_size = (tuple(sizes[axis] for axis in axes) for sizes in (size, taps))
    dilation = () if transposed else first_numbers
    return ConvProblem(
        batch=size["N"],
        in_channels=channels,
        out_channels=out_channels,
        groups=groups,
        input_size=input_size,
        filter_size=filter_size,
        stride=_per_axis(stride, "stride", rank),
        dilation=dilation,
        padding=_padding(padding, filter_size, dilation or (1,) * rank),
        transposed=transposed,
        output_padding=first_numbers if transposed else (),
        dtype=_operand_type(data, weight),
        input_layout=read_layout(order, "input", rank),
        output_layout=read_layout(order, "output", rank),
        filter_layout=read_layout(filter_order, "filter", rank),
    )


def _padding(item: Any, taps: tuple[int, ...], dilation: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    rank = len(taps)
    if item in ("SAME", "VALID"):
        totals = [(size - 1) * step if item == "SAME" else 0 for size, step in zip(taps, dilation)]
        return tuple(((total + 1) // 2, total // 2) for total in totals)  # TVM puts the odd pixel first.
    amounts = _per_axis(item, "padding", rank)
    if len(amounts) not in (rank, 2 * rank):
        raise ArgumentError(f"the padding {shorten(item)} does not fit {rank} spatial axes")
    return tuple(zip(amounts[:rank], amounts[-rank:]))
