"""pwl(x): a broken line."""
