"""Seeded simulations of every p-value and interval. Run `python -m tests.simulations`."""

from . import (  # noqa: F401  (they register studies)
    choice,
    crossing,
    dependence,
    effects,
    habits,
    jumps,
    mixed,
    polynomials,
    rare_outcomes,
    samples,
    shapes,
    thresholds,
)
