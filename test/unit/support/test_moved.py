"""A module that has moved since a release still answers to its old path."""

import pickle
from importlib import import_module

import pytest

import miopen_ir
from miopen_ir.support.moved import NEW_PATHS


@pytest.mark.parametrize("old", NEW_PATHS)
def test_an_old_path_gives_the_same_module(old):
    assert import_module(old) is import_module(NEW_PATHS[old])


def test_a_pickle_that_names_the_old_paths_opens():
    problem = miopen_ir.GemmProblem(m=2, n=3, k=4, dtype="f16")
    stored = pickle.dumps(problem, protocol=0).replace(b"miopen_ir.model.", b"miopen_ir.")
    assert b"miopen_ir.problem" in stored
    assert pickle.loads(stored) == problem
