"""Tile parameters. Their class picks the schedule, and `perf_config` is their form as text."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar

from miopen_ir.errors import ArgumentError

MAX_UNROLLED = 256  # accumulators in one register tile
MAX_BLOCK_SIZE = 1024  # no GPU has larger work-groups


@dataclass(frozen=True, kw_only=True)
class _Params:
    kind: ClassVar[str]
    choices: ClassVar[dict[str, tuple[object, ...]]] = {"lanes": (1, 2, 4, 8, 16)}

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in self.choices:
                listed = ", ".join(map(str, self.choices[field.name]))
                self._require(value in self.choices[field.name], f"{field.name} must be one of {listed}")
            else:
                valid = isinstance(value, int) and 1 <= value <= 2**30
                self._require(valid, f"{field.name} must be a whole number from 1 to 2**30")
        self._check()

    def _check(self) -> None:
        raise NotImplementedError

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise ArgumentError(f"invalid perf_config '{self.perf_config}': {rule}")

    @property
    def perf_config(self) -> str:
        """Fields are named and defaults left out, so that text stays valid when a field is added."""
        given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return f"{self.kind}:" + ",".join(f"{name}={getattr(self, name)}" for name in given)


@dataclass(frozen=True, kw_only=True)
class GpuParams(_Params):
    """A work-group of `block_size` items owns a block of C, and stages A and B in local memory."""

    kind = "gpu"
    block_size: int
    m_per_block: int
    n_per_block: int
    k_per_block: int
    m_per_thread: int
    n_per_thread: int
    split_k: int = 1

    def _check(self) -> None:
        for axis in "mn":
            block, thread = getattr(self, f"{axis}_per_block"), getattr(self, f"{axis}_per_thread")
            self._require(
                block % thread == 0, f"{axis}PerThread ({thread}) must divide {axis}PerBlock ({block})"
            )
        size, (m, n) = self.block_size, (self.m_per_block, self.n_per_block)
        self._require(size <= MAX_BLOCK_SIZE, f"blockSize ({size}) must be at most {MAX_BLOCK_SIZE}")
        tiles = m // self.m_per_thread * (n // self.n_per_thread)
        self._require(
            tiles % size == 0,
            f"blockSize ({size}) must divide the block's number of mPerThread x nPerThread tiles ({tiles})",
        )
        self._require(
            m * n <= MAX_UNROLLED * size,
            f"an item may hold {MAX_UNROLLED} sums, but mPerBlock * nPerBlock / blockSize is {m * n // size}",
        )
        fetched = -(-self.k_per_block * (m + n) // size)
        self._require(
            fetched <= MAX_UNROLLED,
            f"an item may copy {MAX_UNROLLED} values at a time, "
            f"but kPerBlock * (mPerBlock + nPerBlock) / blockSize is {fetched}",
        )

    @property
    def perf_config(self) -> str:
        values = [str(getattr(self, field.name)) for field in fields(self)]
        return ",".join(values[:6]) if self.split_k == 1 else "v2:" + ",".join(values)


@dataclass(frozen=True, kw_only=True)
class CpuParams(_Params):
    """One item owns a block of C. It packs panels, and runs register tiles of `rows` by `vectors` over them.

    Vectors run along the axis `vector`. The operand with that axis is the wide one; the other one is
    broadcast. `a` and `b` are read in place (`direct`), packed block by block (`pack`), or packed whole by
    a launch of their own (`prepack`). `c` is written straight from registers (`direct`), or by way of a
    buffer for each `tile` or for the `block`; several slabs of K always need the last. `prefetch` names the
    operands whose next part is fetched while the register tiles run.
    """

    kind = "cpu"
    choices: ClassVar = _Params.choices | {
        "vector": ("m", "n"),
        "a": ("pack", "direct", "prepack"),
        "b": ("pack", "direct", "prepack"),
        "c": ("tile", "direct", "block"),
        "prefetch": ("none", "a", "b", "c", "ab", "ac", "bc", "abc"),
    }
    lanes: int
    vector: str = "n"
    rows: int
    vectors: int
    m_per_block: int
    n_per_block: int
    k_per_block: int
    split_k: int = 1
    a: str = "pack"
    b: str = "pack"
    c: str = "tile"
    prefetch: str = "none"

    def _check(self) -> None:
        self._require(self.rows * self.vectors <= MAX_UNROLLED, f"rows * vectors exceeds {MAX_UNROLLED}")
        self._require(self.width % self.lanes == 0, f"lanes must divide {self.vector}_per_block")

    @property
    def block_size(self) -> int:
        return 1

    @property
    def planes(self) -> int:
        """How much of G a block holds."""
        return 1

    @property
    def width(self) -> int:
        """The block's extent along the vector axis."""
        return self.m_per_block if self.vector == "m" else self.n_per_block

    @property
    def height(self) -> int:
        return self.n_per_block if self.vector == "m" else self.m_per_block


@dataclass(frozen=True, kw_only=True)
class WinogradParams(CpuParams):
    """Winograd's F(tile x tile, 3x3) on the CPU schedule. A block holds all the planes of its tiles."""

    kind = "winograd"
    choices: ClassVar = CpuParams.choices | {
        "tile": (2, 4),
        "a": ("pack", "prepack"),
        "b": ("pack", "prepack"),
        "c": ("block",),
        "split_k": (1,),
    }
    tile: int
    c: str = "block"

    @property
    def planes(self) -> int:
        return (self.tile + 2) ** 2


@dataclass(frozen=True, kw_only=True)
class DirectParams(_Params):
    """For GEMMs with too little reuse to repay staging: each item reads its tile's operands in place.

    A tile is `g` by `m` by `n`, and vectors run along the axis `vector`. An item computes `repeat` tiles.
    With `unroll` = 1, no loop over k is left. With `a` = `prepack`, a launch of its own first lays A out
    along `vector`.
    """

    kind = "direct"
    choices: ClassVar = _Params.choices | {
        "vector": ("g", "m", "n", "k"),
        "unroll": (0, 1),
        "a": ("direct", "prepack"),
    }
    lanes: int
    vector: str
    g: int = 1
    m: int = 1
    n: int = 1
    repeat: int = 1
    unroll: int = 0
    block_size: int = 1
    split_k: int = 1
    a: str = "direct"

    def _check(self) -> None:
        in_lanes = 1 if self.vector == "k" else self.lanes
        if self.vector != "k":
            self._require(getattr(self, self.vector) % self.lanes == 0, f"lanes must divide {self.vector}")
        fits = self.g * self.m * self.n <= MAX_UNROLLED * in_lanes
        self._require(fits, f"the tile exceeds {MAX_UNROLLED} accumulators")


Params = GpuParams | CpuParams | DirectParams
KINDS: dict[str, type[Params]] = {
    kind.kind: kind for kind in (GpuParams, CpuParams, WinogradParams, DirectParams)
}


def winograd_tile(params: Params | None) -> int:
    """0 stands for every other algorithm."""
    return params.tile if isinstance(params, WinogradParams) else 0


def make_params(kind: str, values: dict[str, Any]) -> Params:
    if kind not in KINDS:
        raise ArgumentError(f"unknown kind of parameters '{kind}'; the kinds are {', '.join(KINDS)}")
    known = {field.name: field.default for field in fields(KINDS[kind])}
    if unknown := [name for name in values if name not in known]:
        raise ArgumentError(f"{kind} parameters have no '{unknown[0]}'; they have {', '.join(known)}")
    if missing := [name for name, default in known.items() if default is MISSING and name not in values]:
        raise ArgumentError(f"{kind} parameters lack {', '.join(missing)}")
    return KINDS[kind](**values)


def parse_perf_config(text: str) -> Params:
    kind, _, body = text.strip().rpartition(":")
    words = [word.strip() for word in body.split(",")]
    if kind in ("", "v2"):
        names = [field.name for field in fields(GpuParams)][: 7 if kind else 6]
        if len(words) != len(names):
            raise ArgumentError(
                f"invalid perf_config '{text}': it needs {len(names)} fields, blockSize,mPerBlock,nPerBlock,"
                f"kPerBlock,mPerThread,nPerThread{',splitK' * bool(kind)}, but has {len(words)}"
            )
        kind, pairs = "gpu", list(zip(names, words))
    else:
        pairs = [word.partition("=")[::2] for word in words]
        if twice := [name for name, value in pairs if dict(pairs)[name] != value]:
            raise ArgumentError(f"invalid perf_config '{text}': '{twice[0]}' is given twice")
    return make_params(kind, {name: int(v) if v.isdecimal() and len(v) < 20 else v for name, v in pairs})
