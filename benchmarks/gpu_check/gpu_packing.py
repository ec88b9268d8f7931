"""Compiles cases into a bundle, whose layout `gpu_runner/bundle.py` describes."""

from __future__ import annotations

import json
import multiprocessing
import shutil
import sys
import tempfile
import zipapp
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gpu_runner
import numpy as np
from gpu_cases import Recipe

from miopen_ir.codegen import emit_program
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.target import SourceLanguage, Target
from miopen_ir.support.garbage import without_garbage_collection
from miopen_ir.verification.running import TEST_SCALARS


def pack(
    path: Path,
    recipes: Sequence[Recipe],
    target: Target,
    languages: Sequence[str],
    facts: Mapping[str, str],
    processes: int = 1,
) -> list[dict[str, Any]]:
    """Writes the bundle, and returns what its manifest says of each case. `facts` go into the report."""
    with path.open("wb") as archive, tempfile.TemporaryDirectory() as temporary:
        folder, runner = Path(temporary), Path(gpu_runner.__file__).parent
        shutil.copytree(runner, folder / runner.name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "cases").mkdir()
        write, cases = partial(_write_case, folder / "cases", target, languages), []
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            for entry in (pool.map if processes > 1 else map)(write, range(len(recipes)), recipes):
                cases.append(entry)
                if len(cases) % 50 == 0:
                    print(f"compiled {len(cases)} of {len(recipes)} cases", file=sys.stderr)
        manifest = {"facts": facts, "languages": languages, "cases": cases}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        np.savez(folder / "values.npz", **{dtype: _values(dtype) for dtype in DType if dtype.itemsize < 4})
        zipapp.create_archive(folder, archive, main="gpu_runner.main:main", compressed=True)
    return cases


@np.errstate(invalid="ignore")
def _values(dtype: DType) -> np.ndarray:
    """The number that each code of a narrow type stands for."""
    codes = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    return codes.view(numpy_type(dtype)).astype(np.float32)


@without_garbage_collection()
def _write_case(
    folder: Path, target: Target, languages: Sequence[str], index: int, recipe: Recipe
) -> dict[str, Any]:
    entry: dict[str, Any] = {"kind": recipe.kind} | ({"layer": recipe.layer} if recipe.layer else {})
    try:
        case = recipe.make(target)
        programs = {
            name: emit_program(case.module, SourceLanguage(name)).at(case.sizes) for name in languages
        }
    except Exception as error:  # It belongs in the report, and must not cost the other cases their run.
        failure = f"it did not compile: {type(error).__name__}: {error}"
        return entry | {"description": repr(recipe.make), "failure": failure}
    plan = programs[languages[0]].plan
    (function,) = plan.functions
    compiled = {
        "sources": {name: program.source for name, program in programs.items()},
        "plan": json.loads(plan.to_json()),
        "bytes": {buffer.name: buffer.nbytes for buffer in function.buffers},
        "scalars": dict(TEST_SCALARS),
    }
    (folder / f"{index}.json").write_text(json.dumps(compiled))
    arrays = {f"before {name}": array.reshape(-1).view(np.uint8) for name, array in case.before.items()}
    for name, ends in case.accepted.items():
        for word, end in zip(("low", "high"), ends):
            arrays[f"{word} {name}"] = end.astype(np.int32 if end.dtype.kind in "iu" else np.float32)
    np.savez(folder / f"{index}.npz", **arrays)
    return entry | {"description": case.description, "perf_config": function.perf_config}
