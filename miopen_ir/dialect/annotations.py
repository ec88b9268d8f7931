"""The attributes that we read on ops of other dialects: functions, modules and loops.

Those classes are xDSL's, so the attributes cannot be declared in them. They are declared here instead, and
get the same checks. `plain(PROBLEM.of(function))` reads one, and `PROBLEM.put(function, text)` writes it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.dialects.scf import ForOp
from xdsl.ir import Attribute, Operation

from miopen_ir.dialect.declarations import BOOLEAN, FLAG, FLOAT, INTEGER, STRING, STRINGS, Expected

AttributeT = TypeVar("AttributeT", bound=Attribute)


@dataclass(frozen=True)
class Annotation(Generic[AttributeT]):
    name: str
    expected: Expected[AttributeT]
    meaning: str

    def of(self, op: Operation) -> AttributeT | None:
        return self.expected.find(op.attributes, self.name)

    def around(self, op: Operation) -> AttributeT | None:
        """The op's own value, or else its function's, or else its module's. An empty string is no value."""
        holder: Operation | None = op
        while holder is not None:
            found = self.of(holder)
            if found is not None and found != StringAttr(""):
                return found
            holder = holder.parent_op()
        return None

    def put(self, op: Operation, value: AttributeT | None) -> None:
        """Sets the attribute, or removes it if `value` is None."""
        if value is None:
            op.attributes.pop(self.name, None)
        else:
            op.attributes[self.name] = value


ANNOTATIONS: dict[type[Operation], dict[str, Annotation[Any]]] = {}


def _declare(
    owners: list[type[Operation]], name: str, expected: Expected[AttributeT], meaning: str
) -> Annotation[AttributeT]:
    annotation = Annotation(name, expected, meaning)
    for owner in owners:
        ANNOTATIONS.setdefault(owner, {})[name] = annotation
    return annotation


ARCH = _declare([FuncOp, ModuleOp], "arch", STRING, "The target of the ops inside that name none.")
NUM_CU = _declare([FuncOp, ModuleOp], "num_cu", INTEGER, "The compute units of that target.")
XDLOPS = _declare(
    [FuncOp, ModuleOp], "xdlopsV2", BOOLEAN, "Whether the ops inside use the target's matrix instructions."
)

KERNEL = _declare(
    [FuncOp], "kernel", Expected("anything", Attribute), "Upstream's mark of a kernel. It changes nothing."
)
BUFFERS = _declare([FuncOp], "buffers", STRINGS, "The names of the arguments, for the launch plan.")
PROBLEM = _declare(
    [FuncOp],
    "problem",
    STRING,
    "What the function computes, so that it can still be verified when no convolution op is left.",
)
PERF_CONFIG = _declare([FuncOp], "perf_config", STRING, "The parameters that were chosen, for the plan.")
TUNED = _declare([FuncOp], "tuned", FLAG, "Those parameters came from a tuning record.")
GEMM_PADDING = _declare([FuncOp], "gemm_padding", FLOAT, "The share of the multiplications that is padding.")
BLOCK_SIZE = _declare([FuncOp], "block_size", INTEGER, "The items in a work-group of the first GEMM.")
GRID_SIZE = _declare([FuncOp], "grid_size", INTEGER, "The work-groups of the first GEMM.")
FULLY_WRITTEN = _declare(
    [FuncOp], "fully_written", STRINGS, "Arguments that several ops together write whole, though none does."
)
PARTLY_WRITTEN = _declare(
    [FuncOp], "partly_written", STRINGS, "Arguments written in part, whose other elements the host must keep."
)
ROLES = _declare([FuncOp], "roles", STRINGS, "For each argument: in, out or inout, as the launch plan says.")

HOT = _declare([ForOp], "hot", FLAG, "Tells the device's compiler to give this loop its registers first.")
UNROLL = _declare([ForOp], "unroll", INTEGER, "Asks the device's compiler to unroll this many trips.")
BY_DIFFERENCES = _declare(
    [ForOp], "by_differences", FLAG, "Addresses are carried from trip to trip, instead of computed afresh."
)

# These two may stand on any op inside a launch. They change only how the generated source reads.
COMMENT = Annotation("miopen.comment", STRING, "A comment that goes before the op.")
VARIABLE_NAMES = Annotation(
    "miopen.names", STRINGS, "For each result, a better name for its variable, or none."
)
