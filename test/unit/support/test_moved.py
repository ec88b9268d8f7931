"""A module that has moved since a release still answers to its old path."""

import pickle
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from miopen_ir import ConvProblem, Epilogue, GemmProblem
from miopen_ir.support.moved import NEW_PATHS

RELEASE = Path(__file__).parents[2] / "stored" / "release-0.1"


@pytest.mark.parametrize("old", NEW_PATHS)
def test_an_old_path_gives_the_same_module(old):
    if "torch" in old:
        pytest.importorskip("torch")
    assert import_module(old) is import_module(NEW_PATHS[old])


def test_problems_that_the_release_pickled_open():
    sizes = {"batch": 1, "in_channels": 2, "out_channels": 3, "input_size": (5, 5), "filter_size": (3, 3)}
    assert pickle.loads((RELEASE / "problems.pickle").read_bytes()) == [
        GemmProblem(m=2, n=3, k=4, dtype="f16"),
        ConvProblem(**sizes, epilogue=Epilogue(bias=True, activation="relu")),
    ]


def test_every_module_of_the_release_is_found():
    modules = (RELEASE / "modules.txt").read_text("utf-8").split()
    assert [module for module in modules if find_spec(module) is None] == []
