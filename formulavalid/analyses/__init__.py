"""The calls that users make: `fit`, `compare` and `fit_groups`, with their results and reports."""
