"""The fields of the GPU schedule. They are apart from its class so that its builders can import them."""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.model.params import MAX_UNROLLED, UPSTREAM_FIELDS, Params
from miopen_ir.model.target import MachineKind
from miopen_ir.support.integers import ceil_div

MAX_BLOCK_SIZE = 1024  # No GPU has larger work-groups.


@dataclass(frozen=True, kw_only=True)
class GpuParams(Params):
    """A work-group of `block_size` items owns a block of C, and stages A and B in local memory.

    The block is cut into tiles of `m_per_thread` by `n_per_thread`, and each item gets equally many.
    """

    kind = "gpu"
    block_size: int
    m_per_block: int
    n_per_block: int
    k_per_block: int
    m_per_thread: int
    n_per_thread: int
    split_k: int = 1

    def check_fields(self) -> None:
        items, m, n = self.block_size, self.m_per_block, self.n_per_block
        for axis, block, thread in (("m", m, self.m_per_thread), ("n", n, self.n_per_thread)):
            self.require(
                block % thread == 0, f"{axis}PerThread ({thread}) must divide {axis}PerBlock ({block})"
            )
        self.require(items <= MAX_BLOCK_SIZE, f"blockSize ({items}) must be at most {MAX_BLOCK_SIZE}")
        count = (m // self.m_per_thread) * (n // self.n_per_thread)
        self.require(
            count % items == 0,
            f"blockSize ({items}) must divide the block's number of mPerThread x nPerThread tiles ({count})",
        )
        self.require(
            m * n <= MAX_UNROLLED * items,
            f"an item may hold {MAX_UNROLLED} sums, "
            f"but mPerBlock * nPerBlock / blockSize is {m * n // items}",
        )
        fetched = ceil_div(self.k_per_block * (m + n), items)
        self.require(
            fetched <= MAX_UNROLLED,
            f"an item may copy {MAX_UNROLLED} values at a time, "
            f"but kPerBlock * (mPerBlock + nPerBlock) / blockSize is {fetched}",
        )

    @property
    def perf_config(self) -> str:
        listed = ",".join(str(getattr(self, name)) for name in UPSTREAM_FIELDS)
        return listed if self.split_k == 1 else f"v2:{listed},{self.split_k}"

    @property
    def upstream_attributes(self) -> dict[str, int] | None:
        return {name: getattr(self, name) for name in UPSTREAM_FIELDS} if self.split_k == 1 else None

    @property
    def machine(self) -> MachineKind:
        return MachineKind.GPU

    @property
    def block(self) -> dict[str, int]:
        return {"g": 1, "m": self.m_per_block, "n": self.n_per_block, "k": self.k_per_block}

    @property
    def thread_tile(self) -> tuple[int, int]:
        return self.m_per_thread, self.n_per_thread
