"""Checks that the current build keeps what an earlier release offered and stored."""
