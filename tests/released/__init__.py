"""Checks that the current build keeps what the last release's manual showed, and opens what any release stored."""
