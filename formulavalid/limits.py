"""Sizes past which input is refused before anything is allocated."""

FORMULA_LENGTH = 50_000
FORMULA_TERMS = 3_000
POLY_DEGREE = 50
SPLINE_DEGREE = 7
PENALTY_ORDER = 5
BASIS_SIZE = 500
SUBJECT_BASIS_SIZE = 40
SUBJECT_SLOPES = 6
SURFACE_SIZE = 2_500
BREAKS = 20
RESAMPLES = 100_000_000
# Columns solved together: all but those of the largest random factor.
COEFFICIENTS = 5_000
DENSE_CELLS = 500_000_000
# Rows, once each is repeated by its frequency.
REPEATED_ROWS = 20_000_000
