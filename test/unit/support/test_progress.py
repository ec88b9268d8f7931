import sys
from types import SimpleNamespace

import pytest

from miopen_ir.support import progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def lines_shown(capsys):
    """What was drawn, which must have been wiped afterwards."""
    *drawn, wiping, rest = capsys.readouterr().err.split("\r")
    assert (wiping, rest) == (" " * len(drawn[-1]), "")
    return [line for line in drawn if line.strip()]


def run_steps(series, clock, count):
    for _ in range(count):
        with series.step():
            clock.now += 1


def test_a_bar_shows_once_the_work_has_taken_a_while(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.ProgressBar("Work", 2) as bar:
        bar.advance()
        clock.now += 3
        bar.advance()
    assert lines_shown(capsys) == [f"Work [{'#' * progress.BAR_WIDTH}] 2/2, 3 s"]


def test_a_series_shows_once_it_is_long_and_starts_over_after_a_pause(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    series = progress.Series("Step")
    run_steps(series, clock, 4)
    clock.now += 60
    run_steps(series, clock, 2)
    assert lines_shown(capsys) == ["Step 3, 2 s so far", "Step 4, 3 s so far"]


def test_nothing_is_written_to_a_file(clock, capsys):
    run_steps(progress.Series("Step"), clock, 4)
    assert capsys.readouterr().err == ""
