"""Keeps the paths of modules that have moved since a release, for users' imports and for their pickles."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each folder, the modules that it took from the folder above.
_TAKEN = {
    "miopen_ir.model": "dtypes layout options params plan problem problem_text target",
    "miopen_ir.runtime.opencl": "build device_arrays environment repeat waiting",
    "miopen_ir.support": "files lazy",
    "miopen_ir.verification": "reference",
    "miopen_ir.passes.conv": "affix_params conv_to_gemm tuning_space",
    "miopen_ir.passes.gemm": "affine_transform gemm_to_gridwise gridwise_gemm_to_blockwise",
    "miopen_ir.passes.kernel": "blockwise_gemm_to_threadwise resolve_views threadwise_gemm_lowering",
}
NEW_PATHS = {
    f"{folder.rpartition('.')[0]}.{module}": f"{folder}.{module}"
    for folder, modules in _TAKEN.items()
    for module in modules.split()
}
NEW_PATHS |= {
    f"miopen_ir.workloads.shell_{module}": f"miopen_ir.workloads.shell.{module}"
    for module in ("conditions", "syntax", "words")
}

# This package is gone. Its modules are listed by the folder that has them now.
_LOWERING = "miopen_ir.passes.lowering"
_FROM_LOWERING = {
    "passes": "base",
    "passes.analysis": "coverage hazards indices limits resolver traits",
    "passes.builders": "arithmetic builder copy_loops differences gemm_loops launcher matrix_loops memory",
    "passes.conv": "backward_data winograd",
    "passes.schedules": "choice",
}
NEW_PATHS |= {
    f"{_LOWERING}.{module}": f"miopen_ir.{folder}.{module}"
    for folder, modules in _FROM_LOWERING.items()
    for module in modules.split()
}

# Each schedule's modules had its name as a prefix, and now they have it as a folder.
_SCHEDULE_PARTS = {
    "cpu": "copies costs packing prefetch tiles",
    "direct": "tiles",
    "gpu": "sharing tiles",
    "winograd": "tiles",
}
NEW_PATHS |= {
    f"miopen_ir.passes.schedules.{schedule}_{part}": f"miopen_ir.passes.schedules.{schedule}.{part}"
    for schedule, parts in _SCHEDULE_PARTS.items()
    for part in parts.split()
}
NEW_PATHS |= {
    "miopen_ir.api.torch_ops": "miopen_ir.torch.tensors",
    "miopen_ir.codegen.alignment": "miopen_ir.passes.kernel.mark_alignment",
    "miopen_ir.codegen.c_types": "miopen_ir.codegen.opencl.vectors",
    "miopen_ir.codegen.hints": "miopen_ir.codegen.opencl.hints",
    "miopen_ir.codegen.kernel": "miopen_ir.codegen.writer",
    "miopen_ir.codegen.vector_memory": "miopen_ir.codegen.opencl.vector_memory",
    "miopen_ir.codegen.x86": "miopen_ir.codegen.opencl.x86",
    "miopen_ir.tuning.worker": "miopen_ir.support.worker",
}


class _MovedModuleImporter:
    """Answers an import of an old path with the very module that has the new one."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname == _LOWERING:
            return ModuleSpec(fullname, None, is_package=True)
        return ModuleSpec(fullname, self) if fullname in NEW_PATHS else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Lets Python make an empty module, which `exec_module` then replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(NEW_PATHS[module.__name__])


def keep_old_paths() -> None:
    sys.meta_path.append(_MovedModuleImporter())
