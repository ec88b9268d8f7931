"""The entry points of the tools that lit tests start by the hundred, where start-up is most of the time."""

import gc
import sys
from importlib import import_module, util

# The passes import these, but only kernels use them.
_KERNEL_DIALECTS = ("arith", "scf", "vector")


def _start(tool: str) -> int:
    # Importing xDSL makes many objects and no garbage, so the collector is kept away from them.
    gc.disable()
    for dialect in _KERNEL_DIALECTS:
        _load_on_first_use("xdsl.dialects", dialect)
    main = import_module(f"miopen_ir.tools.{tool}").main
    gc.freeze()
    gc.enable()
    return int(main())


def _load_on_first_use(package: str, name: str) -> None:
    spec = util.find_spec(f"{package}.{name}")
    if spec and spec.loader and spec.name not in sys.modules:
        spec.loader = util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(sys.modules[package], name, module)


def opt() -> int:
    return _start("opt")


def gen() -> int:
    return _start("gen")


def run() -> int:
    return _start("run")
