import os
import signal
import subprocess
import sys
import time

import pytest
from api_support import python

from miopen_ir import ArgumentError
from miopen_ir.runtime import cache_dir
from miopen_ir.runtime.cache import read_entry, write_entry


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def test_the_folder_follows_the_environment(monkeypatch, tmp_path):
    assert cache_dir() == tmp_path
    monkeypatch.delenv("MIOPEN_IR_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_dir() == tmp_path / "miopen-ir"


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: bytes(len(data))],
    ids=["emptied", "cut", "changed", "zeroed"],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(kernels, damage):
    write_entry("key", b"payload")
    [path] = kernels.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert read_entry("key") is None
    write_entry("key", b"payload")
    assert read_entry("key") == b"payload"


def test_an_entry_under_another_name_is_a_miss(kernels):
    write_entry("one", b"1")
    [first] = kernels.iterdir()
    write_entry("two", b"2")
    [second] = set(kernels.iterdir()) - {first}
    second.replace(first)
    assert read_entry("one") is None


def test_the_limit_evicts_the_least_recently_used(kernels, monkeypatch):
    monkeypatch.setenv("MIOPEN_IR_CACHE_LIMIT_MB", "1")
    for key in "abc":
        write_entry(key, bytes(300_000))
    for path in kernels.iterdir():
        os.utime(path, (1, 1))
    assert read_entry("a") and read_entry("c")
    write_entry("d", bytes(300_000))
    assert [key for key in "abcd" if read_entry(key)] == ["a", "c", "d"]


@pytest.mark.parametrize("limit", ["1GB", "-1", "nan"])
def test_a_senseless_limit_is_named(monkeypatch, limit):
    monkeypatch.setenv("MIOPEN_IR_CACHE_LIMIT_MB", limit)
    with pytest.raises(ArgumentError, match="MIOPEN_IR_CACHE_LIMIT_MB"):
        write_entry("key", b"")


def test_a_reader_among_concurrent_writers_always_gets_a_whole_entry():
    writer = (
        "import sys; from miopen_ir.runtime.cache import write_entry\n"
        "for _ in range(100): write_entry('key', sys.argv[1].encode() * 200_000)"
    )
    write_entry("key", b"a" * 200_000)
    writers = [subprocess.Popen([sys.executable, "-c", writer, letter]) for letter in "abc"]
    while any(process.poll() is None for process in writers):
        assert read_entry("key") in [letter * 200_000 for letter in (b"a", b"b", b"c")]
    assert [process.returncode for process in writers] == [0, 0, 0]


def test_a_writer_killed_halfway_loses_nothing_and_is_cleaned_up_after(kernels):
    write_entry("key", b"old")
    killed_by_the_size_limit = (
        "import resource, signal; from miopen_ir.runtime.cache import write_entry\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_entry('key', bytes(5000))"
    )
    assert subprocess.run([sys.executable, "-c", killed_by_the_size_limit]).returncode == -signal.SIGXFSZ
    assert read_entry("key") == b"old"
    [partial] = kernels.glob("*.partial")
    os.utime(partial, (time.time() - 7200,) * 2)
    write_entry("other", b"")
    assert not partial.exists()


def test_a_write_with_no_room_keeps_the_old_entry_and_leaves_no_litter(kernels):
    write_entry("key", b"old")
    python("""
        import resource; from miopen_ir.runtime.cache import write_entry
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        write_entry("key", bytes(5000))
    """)
    assert read_entry("key") == b"old"
    assert len(list(kernels.iterdir())) == 1


def test_a_folder_that_cannot_be_made_is_a_miss(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path / "file" / "below"))
    write_entry("key", b"payload")
    assert read_entry("key") is None
