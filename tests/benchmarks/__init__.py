"""Side-by-side timings. Run `python -m tests.benchmarks`; see docs/performance.md."""
