"""The experiments of the EAR paper: `python -m benchmarks.ear --help`."""
