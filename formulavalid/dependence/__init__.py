"""The error model: a variance that changes, series, and clusters."""
