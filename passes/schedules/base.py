"""What a schedule is: one class that holds, proposes and checks its parameters, and builds its kernel."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import ClassVar, NamedTuple, Self

from xdsl.ir import Block, Operation, SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.gemm import CopyOp, FillOp, GridwiseGemmOp, ProductOp, ReduceOp, WholeProductOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp, LaunchOp
from miopen_ir.dialect.matrices import Matrix
from miopen_ir.errors import ArgumentError
from miopen_ir.instructions import Instruction
from miopen_ir.model.params import Params
from miopen_ir.model.target import MIB, Target
from miopen_ir.passes.analysis.traits import Gemm, sums_bytes
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules import elementwise


class Algorithm(Enum):
    """The ways in which a convolution becomes a GEMM."""

    IMPLICIT_GEMM = auto()
    REORDERED_INPUT = auto()
    """The implicit GEMM, on a copy of the input that lies in the order of the filter."""
    WINOGRAD_2 = auto()
    WINOGRAD_4 = auto()


WINOGRAD_TILES = {Algorithm.WINOGRAD_2: 2, Algorithm.WINOGRAD_4: 4}
"""The side of the tile of outputs."""


def winograd_with(tile: int) -> Algorithm:
    return Algorithm[f"WINOGRAD_{tile}"]


Forms = Mapping[Algorithm, Gemm]
"""The GEMM that an op becomes under each algorithm that can compute it."""

DEFAULT_SCRATCH_BYTES = 64 * MIB
"""The most scratch that a default choice spends on a split K, or on a filter that it packs on every run."""


class Read(StrEnum):
    """How a kernel reads the operand A or B."""

    PACK = "pack"
    """Each block is first copied to local memory, in the order in which the register tiles read it."""
    DIRECT = "direct"
    """The register tiles read the operand where it lies."""
    PREPACK = "prepack"
    """A launch of its own first packs the whole operand into scratch."""


class MatrixOffer(NamedTuple):
    """The matrix instructions that a schedule may use."""

    instructions: tuple[Instruction, ...] = ()
    is_asked_for: bool = False
    """If so, they are used even where another schedule seems better."""


@dataclass(frozen=True)
class Request:
    """What the schedules are asked to propose parameters for."""

    forms: Forms
    target: Target
    workspace_limit: int | None
    allow_winograd: bool
    matrix: MatrixOffer = field(default_factory=MatrixOffer)

    @property
    def scratch_budget(self) -> int:
        if self.workspace_limit is None:
            return DEFAULT_SCRATCH_BYTES
        return min(self.workspace_limit, DEFAULT_SCRATCH_BYTES)


class Candidate(NamedTuple):
    cost: float
    """The modelled time. Schedules that compete for the same target measure it in the same unit."""
    schedule: Schedule


class Schedule(Params):
    """A way to compute a GEMM. A subclass is a frozen dataclass whose fields are its parameters.

    The methods stand in the order in which the passes call them. `sizes` always holds the extents of a GEMM
    by the letters g, m, n and k.
    """

    split_k: int
    """Every schedule has this field: the number of parts of K that are summed by different work-groups."""

    is_specialized: ClassVar[bool] = False
    """Whether it proposes candidates only where it is the best choice. If so, they rank first."""

    # Choosing parameters: -miopen-affix-params and the tuner.

    @classmethod
    @abstractmethod
    def candidates(cls, request: Request) -> Iterator[Candidate]:
        """Parameters that fit the request, cheapest first, or none if the schedule does not apply."""

    def completed(self, gemm: Gemm, offer: MatrixOffer) -> Self:
        """For parameters that are `is_open`: fills in the fields that depend on the target and the types."""
        return self

    def check_operands(self, gemm: Gemm) -> None:
        """Refuses a GEMM whose types the kernel cannot multiply."""

    def variations(self, gemm: Gemm) -> Iterator[Self]:
        """Neighbours of these parameters that the cost model cannot rank well, for a tuner to try."""
        return iter(())

    @property
    @abstractmethod
    def work_group_size(self) -> int:
        """The number of items in a work-group."""

    def work_groups(self, sizes: dict[str, int]) -> int | None:
        """How many work-groups the GEMM's launch has on a GPU. None for a schedule that does not say."""
        return None

    @property
    def algorithm(self) -> Algorithm:
        """The key in `Forms` of the GEMM that the schedule computes."""
        return Algorithm.IMPLICIT_GEMM

    def local_memory(self, sizes: dict[str, int]) -> int:
        """An upper bound on the bytes of local memory that a work-group allocates."""
        return 0

    def scratch_bytes(self, sizes: dict[str, int]) -> int:
        """An upper bound on the bytes of scratch. A schedule that packs operands ahead adds them to it."""
        return self.split_k * sums_bytes(sizes) if self.split_k > 1 else 0

    # Padding, splitting and packing the GEMM: -miopen-gemm-to-gridwise.

    def can_compute(self, op: ProductOp) -> bool:
        """Whether `op` was lowered with the algorithm that these parameters are for."""
        return not op.matrices  # Only Winograd's GEMM has matrices to transform its operands with.

    def check_algorithm(self, op: ProductOp) -> None:
        if not self.can_compute(op):
            raise ArgumentError(f"'{self.perf_config}' is for another algorithm than this {op.name} has")

    def convert_operands(self, op: WholeProductOp) -> None:
        """Replaces A and B with the views through which the kernel reads them, such as `miopen.words`."""

    @abstractmethod
    def fitted_to(self, sizes: dict[str, int]) -> Self:
        """These parameters for a GEMM that may be smaller than the one that they were chosen for."""

    def without_scratch(self) -> Self | None:
        """The nearest parameters that need no scratch, or None if the choice has to be made again."""
        return self.with_fields(split_k=1)

    @property
    @abstractmethod
    def block(self) -> dict[str, int]:
        """For each axis, the GEMM is padded to a multiple of this size."""

    @property
    def interleaves_k(self) -> bool:
        """Whether part p of a split K gets every k with `k % split_k == p`, and not one stretch of K."""
        return False

    @abstractmethod
    def stores_along_m(self, c: SSAValue) -> bool:
        """Whether the kernel stores `c` along M. If so, a split K's scratch is made contiguous along M."""

    def prepack(self, block: Block, operand: SSAValue, role: str, matrix: Matrix | None) -> SSAValue | None:
        """Appends ops that pack an operand into scratch, and returns the packed view, or else None."""
        return None

    # Building kernels: -miopen-gridwise-gemm-to-blockwise.

    @abstractmethod
    def build_gemm(self, op: GridwiseGemmOp, launcher: Launcher) -> None:
        """Builds the launch that computes `op`."""

    @property
    def vector_lanes(self) -> int:
        """The width of the vectors in the fills, copies and reductions that go with the GEMM."""
        return 1

    def build_elementwise(self, op: FillOp | CopyOp | ReduceOp, launcher: Launcher) -> None:
        """Builds the launch of a fill, a copy or a reduction that goes with the GEMM."""
        elementwise.build(op, launcher, self.machine, self.work_group_size, self.vector_lanes)

    # Sharing out a work-group's ops among its items: -miopen-blockwise-gemm-to-threadwise.

    def lower_blockwise_copy(self, op: BlockwiseCopyOp, b: Builder, item: Expr) -> None:
        """Builds the part of `op` that the item with the number `item` copies."""
        raise ArgumentError(f"the {self.kind} schedule stages nothing, so it has no blockwise copy")

    def lower_blockwise_gemm(self, op: BlockwiseGemmOp, b: Builder, item: Expr) -> None:
        """Builds the part of `op` that the item with the number `item` multiplies."""
        raise ArgumentError(f"the {self.kind} schedule stages nothing, so it has no blockwise GEMM")

    # The form of bounds checks: -miopen-resolve-views.

    @property
    def checks_whole_vectors(self) -> bool:
        """Whether a vector's lanes should share one check where they can, as a GPU has no masked access."""
        return False

    @property
    def avoids_branches(self) -> bool:
        """Whether every check on a vector should become a mask, even one that all its lanes share."""
        return False


def schedule_of(op: Operation) -> Schedule | None:
    """The schedule in the op's `params` attribute. The launch of a map has parameters, but no schedule."""
    params = get_params(op)
    if params is None or isinstance(params, Schedule):
        return params
    if isinstance(op, LaunchOp):
        return None
    raise ArgumentError(f"{op.name} cannot take parameters of the kind {params.kind}")
