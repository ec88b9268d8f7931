"""Problems as users bring them: MIOpenDriver commands, and files of them in several formats."""

from miopen_ir.workloads.command import Command, RunFlags, parse_command
from miopen_ir.workloads.command_text import format_command
from miopen_ir.workloads.flags import UsageError

__all__ = ["Command", "RunFlags", "UsageError", "format_command", "parse_command"]
