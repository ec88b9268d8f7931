"""The caches between a problem and its executable, and the faults that reach the Python calls."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from api_support import integers, plain_conv, python

import miopen_ir
from miopen_ir import compiler, loader
from miopen_ir.model.options import Options

PROBLEM = miopen_ir.GemmProblem(m=3, n=5, k=4)
CPU = Options(arch="cpu")
ONES = "import miopen_ir, numpy as np, os, sys; a = np.ones((4, 4), 'f')"


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The problems that reached the compiler, with an empty cache."""
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    seen, real = [], compiler.compile_problem
    monkeypatch.setattr(compiler, "compile_problem", lambda *given: seen.append(given[0]) or real(*given))
    return seen


def test_a_warm_cache_imports_no_xdsl(tmp_path):
    code = f"{ONES}; print(miopen_ir.gemm(a, a).sum(), 'xdsl' in sys.modules)"
    printed = [python(code, MIOPEN_IR_CACHE_DIR=tmp_path).stdout for _ in range(2)]
    assert printed == ["64.0 True\n", "64.0 False\n"]


def test_the_key_holds_strides_options_and_tuned_parameters(compiled):
    first = loader.load_program(PROBLEM, CPU)
    assert loader.load_program(PROBLEM, replace(CPU, lookup=lambda *_: None)) == first
    assert len(compiled) == 1
    loader.load_program(PROBLEM.with_strides({"a": (0, 8, 2)}), CPU)
    loader.load_program(PROBLEM, Options(arch="cpu:sse"))
    tuned = loader.load_program(PROBLEM, replace(CPU, lookup=lambda *_: first.plan.functions[0].perf_config))
    assert len(compiled) == 4
    assert tuned.plan.functions[0].tuned


def test_a_damaged_entry_is_compiled_again(compiled, tmp_path):
    first = loader.load_program(PROBLEM, CPU)
    [entry] = (tmp_path / "kernels").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"float", b"short"))
    assert loader.load_program(PROBLEM, CPU) == first
    assert len(compiled) == 2


def test_an_upgrade_of_any_pass_compiles_again(compiled, tmp_path, monkeypatch):
    installed = shutil.copytree(Path(miopen_ir.__file__).parent, tmp_path / "package")
    monkeypatch.setattr("miopen_ir.support.fingerprint.PACKAGE", installed)
    monkeypatch.setattr(loader, "compiler_fingerprint", loader.compiler_fingerprint.__wrapped__)
    for changed, compilations in (("tools/cli.py", 1), ("tools/cli.py", 1), ("passes/pipeline.py", 2)):
        (installed / changed).write_text((installed / changed).read_text() + "# changed\n")
        loader.load_program(PROBLEM, CPU)
        assert len(compiled) == compilations


def test_a_problem_too_large_is_refused_before_it_is_compiled_or_allocated(compiled):
    x = np.broadcast_to(np.float32(1), (2**20, 1, 1024, 1024))
    with pytest.raises(miopen_ir.DeviceError, match=r"output needs 16\.00 TiB, and the largest buffer on"):
        miopen_ir.conv(x, np.ones((4, 1, 1, 1), np.float32))
    assert not compiled


def test_a_forked_child_is_told_to_spawn_but_one_forked_in_time_works():
    done = python(f"""
        {ONES}; import signal
        def in_a_child():
            if not os.fork():
                signal.alarm(120)
                try: print(miopen_ir.gemm(a, a).sum())
                except miopen_ir.DeviceError as error: print(error)
                sys.exit()
            assert os.wait()[1] == 0
        miopen_ir.gemm; in_a_child()
        miopen_ir.gemm(a, a); in_a_child()
    """)
    early, late = done.stdout.splitlines()
    assert early == "64.0"
    assert "get_context('spawn')" in late


def test_threads_may_call_at_once_from_the_first_call_on(compiled):
    w = integers(4, 3, 2, 2)
    layer = miopen_ir.Conv(w)

    def is_right(seed):
        x = integers(2, 3, 5, 6, seed=seed)
        return np.array_equal(layer(x) if seed % 2 else miopen_ir.conv(x, w), plain_conv(x, w))

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(is_right, range(300)))
    assert len(compiled) == 2
