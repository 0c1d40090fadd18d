"""The benchmarks behind `tests/bench`."""
