"""The entry points of the tools that lit tests start by the hundred, where start-up is most of the time."""

import gc
from importlib import import_module


def _start(tool: str) -> int:
    # Importing xDSL makes many objects and no garbage, so the collector is kept away from them.
    gc.disable()
    main = import_module(f"miopen_ir.tools.{tool}").main
    gc.freeze()
    gc.enable()
    return int(main())


def opt() -> int:
    return _start("opt")


def gen() -> int:
    return _start("gen")


def run() -> int:
    return _start("run")
