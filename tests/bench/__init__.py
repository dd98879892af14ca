"""Dredger beside delta-rs and Spark. docs/development/benchmarks.md has the method."""
