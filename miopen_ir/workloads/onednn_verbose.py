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
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.onednn_descriptor import SIZE, Usage, findings_for, read_descriptor

_MARK = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,")
_DESCRIPTOR = re.compile(rf"{SIZE}+")
_DIRECTIONS = {
    "forward_training": Direction.FORWARD,
    "forward_inference": Direction.FORWARD,
    "backward_data": Direction.BACKWARD_DATA,
    "backward_weights": Direction.BACKWARD_WEIGHT,
}
_CREATIONS = re.compile(r"create(?:_nested)?(?::\w*(?:cache|hit|miss|blob)\w*)?")
# A tensor is `src:f32:a:blocked:acdb::f0`, or before oneDNN 3.6 `src_f32::blocked:acdb:f0`.
_TENSOR = re.compile(r"(?<![^\s,])(?:diff_)?(src|wei|bia|dst)[_:](\w+):\w*:\w*:(\w*)")
# MKL-DNN 0.x gives only a layout, as in `fsrc:nhwc`.
_UNTYPED_TENSOR = re.compile(r"(?<![^\s,])f(src|wei|bia|dst):(\w+)")
_DROPPED_ATTRIBUTES = re.compile(r"post[-_]ops|scale|zero[-_]points")


def is_verbose_line(line: str) -> bool:
    return "_verbose," in line and _MARK.search(line) is not None


class VerboseReader:
    """A log may record both the creation and each run of a convolution. Only the runs count as repeats."""

    def __init__(self) -> None:
        self._created: dict[str, Found] = {}
        self._run: set[str] = set()

    def read(self, number: int, line: str) -> Iterator[Finding]:
        for record in _MARK.split(line)[1:]:  # Threads may write several records on one line.
            fields = [field.strip(" `\"'") for field in record.split(",")]
            is_run = "exec" in fields
            is_convolution = "convolution" in fields or "deconvolution" in fields
            if is_convolution and (is_run or any(map(_CREATIONS.fullmatch, fields))):
                try:
                    yield from self._count(_read_convolution(number, fields), is_run)
                except ArgumentError as error:
                    yield Note(number, str(error))
                continue
            if is_run and ("inner_product" in fields or "matmul" in fields):
                yield Note.warning(number, "oneDNN's inner_product and matmul records are not read")
            yield Skipped(number)

    def never_run(self) -> list[Found]:
        """The convolutions that were only created. Call this after the last line."""
        return [found for key, found in self._created.items() if key not in self._run]

    def _count(self, findings: Iterator[Finding], is_run: bool) -> Iterator[Finding]:
        for finding in findings:
            if not isinstance(finding, Found):
                yield finding
            elif is_run:
                self._run.add(repr(finding.flags))
                yield finding
            else:
                self._created.setdefault(repr(finding.flags), finding)


def _read_convolution(number: int, fields: list[str]) -> Iterator[Finding]:
    record = ",".join(fields)
    types = {role: dtype for role, dtype, _ in _TENSOR.findall(record)}
    tags = {role: tag for role, _, tag in _TENSOR.findall(record)}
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
