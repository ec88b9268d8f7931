"""The environment of every test, and the fixtures that they share."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

# The workers already fill the cores, and idle OpenMP threads would spin against PoCL's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def pytest_configure(config):
    """No test sees the user's kernels and tuning records, or adds to them. Workers inherit the folder."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="miopen-ir-tests-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["MIOPEN_IR_CACHE_DIR"] = folder.name


@pytest.fixture(scope="session")
def shared():
    """Other people's workloads and tests, which lie beside the checkout and are read in place."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def device():
    """Without a device these tests fail rather than skip: set-up is meant to provide one."""
    from miopen_ir.runtime import open_device

    return open_device()
