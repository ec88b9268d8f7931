"""What every command shares: its argument parser, and how it ends."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import textwrap
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from miopen_ir import __version__
from miopen_ir.errors import Error

FAILURE = 1
WRONG_CALL = 2


class ArgumentParser(argparse.ArgumentParser):
    """Adds `--version`, ends `--help` with `example`, and answers a wrong call in one line."""

    def __init__(self, prog: str, description: str, example: str = "", **options: Any) -> None:
        shown = "example:\n" + textwrap.indent(textwrap.dedent(example).strip(), "  ") if example else ""
        options["epilog"] = "\n\n".join(filter(None, [options.get("epilog"), shown]))
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        options.setdefault("allow_abbrev", False)
        super().__init__(prog=prog, description=description, **options)
        self.add_argument("--version", action="version", version=f"{prog} {__version__}")

    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_CALL, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def seconds_argument(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0")


def run_tool(main: Callable[[], int]) -> int:
    """The exit status of `main`. A user's mistake is one message; Ctrl-C and a closed pipe are quiet."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What is piped must read back as a file would, in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
                return main()
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _drop_output()
        return 128 + signal.SIGPIPE
    except Error as error:
        report(str(error))
    except MemoryError as error:
        report(f"out of memory: {error}" if str(error) else "out of memory")
    except OSError as error:
        _drop_output()
        report(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    return FAILURE


def report(message: str) -> None:
    """Prints an error. One that is already of the form `PLACE: error: CAUSE` stays as it is."""
    located = "error: " in message.partition("\n")[0]
    print(message if located else f"error: {message}", file=sys.stderr)


def _drop_output() -> None:
    """Keeps the interpreter's last flush from failing again, aloud."""
    with suppress(OSError, ValueError):
        if sys.stdout is sys.__stdout__:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
