"""What upstream's IR asks of the compiler: a chip, its features, and tile parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator

from xdsl.dialects.builtin import BoolAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect.annotations import ARCH, XDLOPS
from miopen_ir.dialect.attributes import ScheduledOp
from miopen_ir.dialect.declarations import STRING, plain
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import MATRIX_FIELD_COUNTS, parse_perf_config
from miopen_ir.syntax.upstream.dictionaries import rename

_MATRIX_FEATURES = {"xdlops", "mfma", "wmma"}

# Upstream has two families of perf_config, which only the number of fields tells apart. These counts, by
# version, are those of its general schedule. The first seven fields mean what ours do.
_GENERAL_FIELDS = {"v2": 7, "v3": 9}
_NUMBERS = re.compile(r"(?:(?P<version>v[234]):)?(?P<fields>\s*-?\d+\s*(?:,\s*-?\d+\s*)*)")


def modernize_target(op: Operation) -> None:
    """Gives one spelling to the chip, its compute units and its features, on an op, function or module."""
    attributes = op.attributes
    rename(attributes, {"numCu": "num_cu", "numCU": "num_cu", "rock.num_cu": "num_cu"})
    for spelling in ("rock.arch", "mhal.arch"):
        if spelling in attributes and not plain(ARCH.of(op)):
            attributes["arch"] = attributes.pop(spelling)

    rename(attributes, {"rock.features": "features"})
    features = plain(STRING.find(attributes, "features"))
    if features is not None:
        del attributes["features"]
        if _MATRIX_FEATURES.intersection(features.split("|")):
            XDLOPS.put(op, BoolAttr.from_bool(True))
        elif isinstance(op, FuncOp):  # A function's features overrule those of its ops.
            XDLOPS.put(op, BoolAttr.from_bool(False))


def read_requests(op: ScheduledOp) -> Iterator[str]:
    """Puts the op's `perf_config` in our terms, and yields a remark if that cannot be done."""
    if isinstance(op.perf_config, StringAttr):
        text, remark = translate_perf_config(op.perf_config.data)
        op.perf_config = StringAttr(text) if text else None
        if remark:
            yield remark


def translate_perf_config(text: str) -> tuple[str | None, str | None]:
    """Our `perf_config` for one of upstream's, or else None and a remark that says why there is none.

    Any other text comes back as it is, for `parse_perf_config` to read or to refuse.
    """
    found = _NUMBERS.fullmatch(text.strip())
    if found is None:
        return text, None
    version, fields = found["version"] or "", found["fields"].split(",")
    is_for_matrices = len(fields) == MATRIX_FIELD_COUNTS[version]
    if not is_for_matrices and version in ("", "v2"):
        return text, None
    if not is_for_matrices and len(fields) != _GENERAL_FIELDS.get(version):
        reason = f"no {version} form of {len(fields)} fields is known"
    else:
        # The last two fields pick upstream's pipelining and the swizzle of its stores, which we do not have.
        ours = text if is_for_matrices else "v2:" + ",".join(fields[: _GENERAL_FIELDS["v2"]])
        try:
            return parse_perf_config(ours).perf_config, None
        except ArgumentError as error:
            reason = str(error)
    return None, f"the perf_config '{text}' cannot be followed, so the default tiles are used: {reason}"
