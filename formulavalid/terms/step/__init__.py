"""step(x): levels that jump. It is a broken line without slopes, and so builds on `pwl`."""
