"""lit's configuration. `FileCheck` is PyPI's filecheck, and the tools are those beside this Python."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "miopen-ir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)

# Nothing is written into the checkout, and no test sees the user's kernels or tuning records.
config.test_exec_root = tempfile.mkdtemp(prefix="miopen-ir-lit-")
atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)

config.environment = dict(os.environ)  # lit drops what an OpenCL driver needs
config.environment["MIOPEN_IR_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
config.environment.setdefault("OPENBLAS_NUM_THREADS", "1")
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
