"""From a file or a frame, and a formula, to clean columns."""
