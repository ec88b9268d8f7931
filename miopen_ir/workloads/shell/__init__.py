"""Finds the driver commands that a shell script would run, without running anything.

`syntax` parses the script, `words` expands its variables, `conditions` decides its tests, and `script`
follows its commands.
"""

from miopen_ir.workloads.shell.script import read_script

__all__ = ["read_script"]
