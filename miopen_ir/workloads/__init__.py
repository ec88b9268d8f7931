"""Problems as users bring them: MIOpenDriver commands, and files of them in several formats."""

from miopen_ir.workloads.command import Command, RunFlags, parse_command
from miopen_ir.workloads.command_text import format_command
from miopen_ir.workloads.flags import UsageError
from miopen_ir.workloads.workload import Entry, Workload, read_workload

__all__ = [
    "Command",
    "Entry",
    "RunFlags",
    "UsageError",
    "Workload",
    "format_command",
    "parse_command",
    "read_workload",
]
