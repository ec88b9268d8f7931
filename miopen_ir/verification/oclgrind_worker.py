"""The process that `races.py` starts under Oclgrind. It runs the job on its standard input."""

from __future__ import annotations

import pickle
import sys

from miopen_ir.errors import Error
from miopen_ir.runtime import open_device
from miopen_ir.verification.running import WatchedFunction

if __name__ == "__main__":
    program, index, arguments = pickle.load(sys.stdin.buffer)
    try:
        WatchedFunction(open_device("Oclgrind", prove=False), program, index).run(arguments)
    except Error as error:
        sys.exit(str(error))
