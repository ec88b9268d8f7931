"""The convolution records of the logs that oneDNN writes under `ONEDNN_VERBOSE=1`, from MKL-DNN 0.x on.

A record has fields with commas between them. Their number and order differ between releases, so each is
recognized by what it holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.workloads.findings import Finding, Note, Skipped
from miopen_ir.workloads.onednn_descriptor import SIZE, Usage, findings_for, read_descriptor

_MARK = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,")
_DESCRIPTOR = re.compile(rf"{SIZE}+")
_DIRECTIONS = {
    "forward_training": Direction.FORWARD,
    "forward_inference": Direction.FORWARD,
    "backward_data": Direction.BACKWARD_DATA,
    "backward_weights": Direction.BACKWARD_WEIGHT,
}
_CREATIONS = re.compile(r"create(?::\w*(?:cache|hit|miss|blob)\w*)?")
# A tensor is `src:f32:a:blocked:acdb::f0`, or in older releases `src_f32::blocked:acdb:f0`. The groups
# are its role, its type, its properties and its layout. The property `a` says that oneDNN chose the layout.
_TENSOR = re.compile(r"(?<![^\s,])(?:diff_)?(src|wei|bia|dst)[_:](\w+):(\w*):\w*:(\w*)")
# MKL-DNN 0.x gives only a layout, as in `fsrc:nhwc`.
_UNTYPED_TENSOR = re.compile(r"(?<![^\s,])f(src|wei|bia|dst):(\w+)")
_DROPPED_ATTRIBUTES = re.compile(r"post[-_]ops|scale|zero[-_]points")


def is_verbose_line(line: str) -> bool:
    return "_verbose," in line and _MARK.search(line) is not None


class VerboseReader:
    """A log may record the creation of each convolution, its runs, or both.

    Creations count only in a log with no runs: they include convolutions that oneDNN makes for its own use.
    """

    def __init__(self) -> None:
        self._creations: list[tuple[int, list[str]]] = []
        self._has_runs = False

    def read(self, number: int, line: str) -> Iterator[Finding]:
        for record in _MARK.split(line)[1:]:  # Threads may write several records on one line.
            fields = [field.strip(" `\"'") for field in record.split(",")]
            is_convolution = "convolution" in fields or "deconvolution" in fields
            if is_convolution and "exec" in fields:
                self._has_runs = True
                yield from _read_record(number, fields)
            elif is_convolution and not self._has_runs and any(map(_CREATIONS.fullmatch, fields)):
                self._creations.append((number, fields))
            else:
                if "exec" in fields and ("inner_product" in fields or "matmul" in fields):
                    yield Note.warning(number, "oneDNN's inner_product and matmul records are not read")
                yield Skipped(number)

    def finish(self) -> Iterator[Finding]:
        """Call this after the last line."""
        for number, fields in self._creations:
            yield from [Skipped(number)] if self._has_runs else _read_record(number, fields)


def _read_record(number: int, fields: list[str]) -> Iterator[Finding]:
    try:
        yield from _read_convolution(number, fields)
    except ArgumentError as error:
        yield Note(number, str(error))


def _read_convolution(number: int, fields: list[str]) -> Iterator[Finding]:
    record = ",".join(fields)
    types, tags = {}, {}
    for role, dtype, properties, tag in _TENSOR.findall(record):
        types[role] = dtype
        tags[role] = "any" if "a" in properties else tag
    if not types:
        tags = dict(_UNTYPED_TENSOR.findall(record))
        types = {role: "undef" if tag == "undef" else "f32" for role, tag in tags.items()}
        yield Note.warning(number, "MKL-DNN 0.x does not log element types, so its records read as fp32")
    direction = next((_DIRECTIONS[field] for field in fields if field in _DIRECTIONS), None)
    descriptor = next(filter(_DESCRIPTOR.fullmatch, fields), "")
    # A whole descriptor ends with the padding of the width.
    if not (direction and {"src", "wei", "dst"} <= types.keys() and "pw" in descriptor):
        raise ArgumentError("the record is cut short: it lacks the convolution's direction, tensors or sizes")
    if _DROPPED_ATTRIBUTES.search(record):
        yield Note.warning(number, "oneDNN's post-ops, scales and zero points are not kept")
    usage = Usage(
        direction=direction,
        bias=types.get("bia", "undef") != "undef",
        types=(types["src"], types["wei"], types["dst"]),
        input_tag=tags["src"],
        output_tag=tags["dst"],
    )
    yield from findings_for(number, _layer(descriptor, "deconvolution" in fields), usage)


@lru_cache(maxsize=4096)  # Logs repeat the same layers many times.
def _layer(descriptor: str, transposed: bool) -> ConvProblem:
    """The descriptor's problem as a framework would state it: padded alike on both sides where it can be.

    The log has only the padding before the data. With a stride, several amounts after it give the same
    output, and `read_descriptor` takes the least.
    """
    problem, _ = read_descriptor(descriptor, transposed)
    padding, output_padding = list(problem.padding), list(problem.output_padding)
    for axis, (before, after) in enumerate(problem.padding):
        stride, extra = problem.stride[axis], before - after
        if transposed:
            if extra > 0 and output_padding[axis] + extra < max(stride, problem.dilation[axis]):
                padding[axis] = (before, before)
                output_padding[axis] += extra
        else:
            even = (*padding[:axis], (before, before), *padding[axis + 1 :])
            if extra > 0 and replace(problem, padding=even).output_size == problem.output_size:
                padding[axis] = (before, before)
    return replace(problem, padding=tuple(padding), output_padding=tuple(output_padding))
