"""Compiling a network's steps: from the cache, and in several processes."""

import os
import threading

import pytest

from miopen_ir import ConvProblem
from miopen_ir.dialect.build import build_module
from miopen_ir.model.options import Options
from miopen_ir.network import step_programs
from miopen_ir.syntax import print_module

OPTIONS = Options(arch="cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))


def modules(count):
    sizes = {"batch": 1, "in_channels": 16, "input_size": (8, 8), "filter_size": (1, 1)}
    built = [build_module(ConvProblem(out_channels=16 * (i + 1), **sizes)) for i in range(count)]
    return {print_module(module): module for module in built}


def test_a_cached_step_is_not_lowered_again(monkeypatch):
    first = step_programs.compile_steps("net", modules(1), OPTIONS, lambda _: None)
    monkeypatch.setattr(step_programs, "compile_module", None)
    ready = []
    assert step_programs.compile_steps("net", modules(1), OPTIONS, ready.append) == first
    assert ready == [step.program for step in first.values()]


def test_a_new_tuning_record_replaces_a_cached_step():
    config = "cpu:lanes=8,rows=2,vectors=1,m_per_block=2,n_per_block=8,k_per_block=16"
    (plain,) = step_programs.compile_steps("net", modules(1), OPTIONS, lambda _: None).values()
    options = Options(arch="cpu", lookup=lambda *_: config)
    (tuned,) = step_programs.compile_steps("net", modules(1), options, lambda _: None).values()
    assert (plain.program.plan.functions[0].tuned, tuned.program.plan.functions[0].tuned) == (False, True)


def test_other_processes_make_the_same_programs(monkeypatch, tmp_path):
    alone = step_programs.compile_steps("net", modules(2), OPTIONS, lambda _: None)
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path / "other"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4))
    monkeypatch.setattr(step_programs, "MIN_STEPS_PER_PROCESS", 1)
    here = step_programs.compile_module
    lowered_here = []

    def wait_for_the_assistant(module, options):
        lowered_here.append(module)
        assert accepted.wait(120)
        return here(module, options)

    accepted = threading.Event()
    monkeypatch.setattr(step_programs, "compile_module", wait_for_the_assistant)
    assert step_programs.compile_steps("net", modules(2), OPTIONS, lambda _: accepted.set()) == alone
    assert len(lowered_here) == 1
