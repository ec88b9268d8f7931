"""Reading users' files, writing whole ones, and how every tool ends."""

import io
import os
import subprocess
import sys

import pytest

from miopen_ir.errors import ArgumentError, Error
from miopen_ir.support.files import read_text, write_whole
from miopen_ir.tools.cli import ArgumentParser, run_tool


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    (tmp_path / "f").write_bytes(f"conv -n 1{ending}# größe{ending}".encode(encoding))
    assert read_text(tmp_path / "f") == "conv -n 1\n# größe\n"


def test_a_line_end_that_was_converted_twice_leaves_an_empty_line(tmp_path):
    (tmp_path / "f").write_bytes(b"a\r\r\nb\r\r\n")
    assert read_text(tmp_path / "f") == "a\n\nb\n\n"


@pytest.mark.parametrize("text", ["", "a", "ab", "+AGE- ~{ \x1b[1m$$ ^^ ##", "\u755c\u751f", "Ã©"])
def test_ascii_and_utf_8_are_never_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "f").write_bytes(text.encode())
    assert read_text(tmp_path / "f") == text


def test_an_old_code_page_keeps_its_ascii(tmp_path):
    (tmp_path / "f").write_bytes("# é\nconv\n".encode("cp1252"))
    assert read_text(tmp_path / "f").split("\n")[1] == "conv"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a\r\n")))
    assert read_text("-") == "a\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\x7fELF\0\0\0\1", "is not a text file"), (b"x" * 11, "limit of 10 bytes"), (None, "No such file")],
)
def test_unreadable_files_are_refused(tmp_path, content, message):
    if content:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(ArgumentError, match=message):
        read_text(tmp_path / "f", limit=10)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "f", "old")
    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(Error, match=r"cannot write .*f: No space left"):
        write_whole(tmp_path / "f", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_writing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_whole(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("raised", "status", "printed"),
    [
        (Error("no good"), 1, "error: no good\n"),
        (Error("f:3: error: no good"), 1, "f:3: error: no good\n"),
        (MemoryError(), 1, "error: out of memory\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_how_a_tool_ends(capsys, raised, status, printed):
    def main():
        raise raised

    assert (run_tool(main), capsys.readouterr().err) == (status, printed)


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "miopen_ir.tools.driver", "conv", "--list"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_output_is_utf_8_in_an_ascii_locale():
    program = r"from miopen_ir.tools.cli import run_tool; run_tool(lambda: print('gr\xf6\xdfe'))"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ended = subprocess.run([sys.executable, "-c", program], env=os.environ | ascii_only, capture_output=True)
    assert (ended.stdout, ended.stderr) == ("größe\n".encode(), b"")


def test_a_wrong_call_is_one_line_and_status_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        ArgumentParser("tool", "Does things.", "tool x").parse_args(["--nope"])
    assert capsys.readouterr().err == "tool: error: unrecognized arguments: --nope (see tool --help)\n"
