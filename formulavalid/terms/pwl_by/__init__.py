"""pwl(x, by=g): a broken line for each level, built on `pwl`."""
