"""The tuner survives its candidates, its own death, its neighbours and a broken database."""

import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from tuning_benches import FaultyBench, ScriptedBench, jobs

import miopen_ir
from miopen_ir.compiler import tuning_space
from miopen_ir.loader import load_problem
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.tools import driver, gen, run, tune
from miopen_ir.tuning import database, lookup, search
from miopen_ir.tuning.bench import beats
from miopen_ir.tuning.database import Database
from miopen_ir.tuning.exchange import read_records
from miopen_ir.tuning.records import Trial, make_key
from miopen_ir.tuning.search import Settings
from miopen_ir.tuning.session import Listener, tune_jobs
from miopen_ir.workloads import parse_command

SCRIPTED = Settings(bench=ScriptedBench)
COMMAND = "conv -n 1 -c 8 -H 6 -W 6 -k 8 -y 1 -x 1 -F 1"
PROBLEM = parse_command(COMMAND).problems[0]
TUNER = """
import sys
from tuning_benches import ScriptedBench, jobs
from miopen_ir.tuning.search import Settings
from miopen_ir.tuning.session import tune_jobs
tune_jobs(jobs(*map(int, sys.argv[1:])), Settings(bench=ScriptedBench))
"""


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch, device):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return Database(tmp_path / "tuning.db")


class Heard(Listener):
    def __init__(self):
        self.trials = []

    def hear(self, job, event):
        if isinstance(event, Trial):
            self.trials.append((event.perf_config, event.outcome))


def start_tuner(*sizes, **variables):
    return subprocess.Popen([sys.executable, "-c", TUNER, *map(str, sizes)], env=os.environ | variables)


def store(db, device, perf_config, **options):
    key = make_key(
        problem_to_text(PROBLEM), Options(device=device.target, **options), device.name, device.driver
    )
    db.add([Trial(key, "compiler", perf_config, "won", "", 1.0, 2.0, 100)])


def test_candidates_that_crash_hang_or_are_wrong_are_rejected(db):
    heard = Heard()
    tune_jobs(jobs(8), Settings(bench=FaultyBench, budget=600, candidate_limit=12), listener=heard)
    assert heard.trials == [("crash", "crashed"), ("hang", "hung"), ("wrong", "wrong"), ("good", "won")]
    assert [record.perf_config for record in db.records()] == ["good"]


def test_a_killed_run_loses_nothing_and_resumes(db, tmp_path):
    assert start_tuner(1, KILL_MARK=str(tmp_path / "killed")).wait(120) == -9
    assert [record.perf_config for record in db.records()] == ["2"]
    heard = Heard()
    for _ in range(2):  # the second run finds nothing left to do
        assert tune_jobs(jobs(1), SCRIPTED, listener=heard)[0].perf_config == "6"
    assert [name for name, _ in heard.trials] == ["3", "4", "5", "6"]


def test_four_tuners_share_a_database(db):
    tuners = [start_tuner(*range(first, 21, 4)) for first in range(1, 5)]
    assert [tuner.wait(120) for tuner in tuners] == [0] * 4
    records = db.records()
    assert [record.perf_config for record in records] == ["6"] * 20
    assert all(len(db.histories(r.key.problem, "")[r.key].trials) == 6 for r in records)


@pytest.mark.parametrize("cost", [1, 4, 9, 11, 1000])
def test_a_problem_ends_within_its_budget_plus_one_limit(cost, monkeypatch):
    clock, bench = [0.0], ScriptedBench()

    class SimulatedWorker:
        running = True

        def __init__(self, _):
            pass

        def call(self, limit, method, *arguments):
            needs = {"open": 0, "start": 8}.get(method, cost)
            clock[0] += min(needs, limit)
            if needs > limit:
                raise search.WorkerHung("no answer")
            return getattr(bench, method)(*arguments)

    monkeypatch.setattr(search, "Worker", SimulatedWorker)
    monkeypatch.setattr(search, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    for budget in (2, 12):
        clock[0] = 0.0
        search.Searcher(Settings(budget=budget, candidate_limit=10)).search(jobs(1)[0], dict, lambda _: None)
        assert budget <= clock[0] <= budget + 10


def test_one_lucky_round_wins_no_race():
    assert beats([0.9] * 5, [1.0] * 5)
    assert not beats([0.5, 1.1, 1.1, 1.1, 1.1], [1.0] * 5)
    assert not beats([0.99] * 5, [1.0] * 5)


@pytest.mark.parametrize("fault", ["damaged", "locked", "read-only"])
def test_a_bad_database_costs_a_warning_and_is_kept(fault, db, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WRITER_PATIENCE", 0.05)
    monkeypatch.setattr(lookup, "READER_PATIENCE", 0.05)
    db.add([])
    content = bytearray(db.path.read_bytes())
    if fault == "damaged":
        content[100:] = b"?" * 5000
    if fault == "read-only":
        content[18] = 3  # SQLite's own mark for it, which holds for root too
    db.path.write_bytes(content)
    with closing(sqlite3.connect(db.path, isolation_level=None)) as holder:
        if fault == "locked":
            holder.execute("BEGIN EXCLUSIVE")
        with pytest.warns(UserWarning) as caught:
            assert tune_jobs(jobs(1), SCRIPTED)[0].perf_config == "6"
        assert f"is {fault}" in str(caught[0].message)
        if fault != "read-only":
            with pytest.warns(UserWarning, match=f"using default parameters.*is {fault}"):
                assert not load_problem(PROBLEM).function.tuned
        assert driver.main(COMMAND.split()) == 0
    assert db.path.read_bytes() == content
    (spare,) = tmp_path.glob("tuning-unstored-*")
    assert [record.perf_config for record in read_records(spare)] == ["6"]


def test_the_tools_use_a_record_and_its_export(db, device, tmp_path, capsys):
    winner = tuning_space(PROBLEM, Options(device=device.target))[1]
    store(db, device, winner)
    assert driver.main(COMMAND.split()) == 0
    assert f"{winner} (tuned)" in capsys.readouterr().out
    text = tmp_path / "records.jsonl"
    assert tune.main(["--export", str(text)]) == 0
    text.write_bytes(text.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert tune.main(["--merge", str(text), "--tuning-db", str(tmp_path / "new.db")]) == 0
    assert Database(tmp_path / "new.db").records() == db.records()
    for flags in ([], ["--tuning-db", str(db.path)], ["--tuning-db", str(text)]):
        assert gen.main(["--conv-config", COMMAND, "--arch", device.target.schedule, *flags]) == 0
        assert (winner in capsys.readouterr().out) == bool(flags)


def test_miopen_run_reads_records_when_asked(db, device, tmp_path, capsys):
    store(db, device, "cpu:lanes=3")
    ir = str(tmp_path / "conv.mlir")
    assert gen.main(["--conv-config", COMMAND, "-o", ir]) == 0
    for flags in ([], ["--tuning-db", str(db.path)]):
        assert run.main([ir, "--verify", *flags]) == 0
        assert ("passing over the tuning record" in capsys.readouterr().err) == bool(flags)


def test_a_record_applies_only_where_it_was_tuned(db, device):
    store(db, device, "winograd:any")

    def found(name=device.name, **options):
        text = problem_to_text(PROBLEM)
        return lookup.stored_params(text, Options(device=device.target, **options), name, device.driver)

    assert found() == found(workspace_limit=100) == found(arch=device.target.schedule) == "winograd:any"
    for other in ({"winograd": False}, {"workspace_limit": 99}, {"constant_filter": True}, {"num_cu": 999}):
        assert found(**other) is None
    assert found("another device") is None


def test_a_record_that_reorders_the_input_serves_under_no_workspace_limit(db, device):
    store(db, device, "reordered:any")
    for limit, expected in ((None, "reordered:any"), (2**30, None)):
        options = Options(device=device.target, workspace_limit=limit)
        assert lookup.stored_params(problem_to_text(PROBLEM), options, device.name, device.driver) == expected


def test_a_record_that_no_longer_fits_is_passed_over_and_kept(db, device):
    store(db, device, "cpu:forgotten=1")
    with pytest.warns(UserWarning, match="passing over the tuning record"):
        assert not load_problem(PROBLEM).function.tuned
    assert len(db.records()) == 1


def test_tuning_calls_from_python(db):
    x, w = np.ones((1, 8, 6, 6), np.float32), np.ones((8, 8, 1, 1), np.float32)
    (result,) = miopen_ir.tune_calls(lambda: [miopen_ir.conv(x, w) for _ in range(2)], budget=0.1)
    assert (result.key.problem, result.tried) == (problem_to_text(PROBLEM), 1)
    assert load_problem(PROBLEM).function.perf_config == result.perf_config
    assert miopen_ir.tune(PROBLEM, 0.1) == result
    assert (miopen_ir.conv(x, w) == 8).all()


def test_a_cluster_finishes_although_a_worker_is_killed(db, tmp_path):
    pytest.importorskip("distributed")
    from distributed import Client

    contact, mark, processes = tmp_path / "scheduler.json", tmp_path / "killed", []

    def start(*words, **variables):
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, env=os.environ | variables, cwd=tmp_path))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", str(contact))
        while not (contact.exists() and (found := re.search(r'"(tcp://127[^"]+)"', contact.read_text()))):
            assert processes[0].poll() is None
            time.sleep(0.1)
        for variables in ({"KILL_MARK": str(mark)}, {}):
            start("worker", found[1], "--nthreads", "1", "--no-nanny", **variables)
        with Client(found[1], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        results = tune_jobs(jobs(1, 2, 3, 4), SCRIPTED, scheduler=found[1])
        assert mark.exists() and processes[1].wait(60) == -9
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert [result.perf_config for result in results] == ["6"] * 4
    assert [record.perf_config for record in db.records()] == ["6"] * 4
