"""Printing, for the commands."""

from fairfront.presentation.terminal import note, print_json, print_table, printable, say

__all__ = ["note", "print_json", "print_table", "printable", "say"]
