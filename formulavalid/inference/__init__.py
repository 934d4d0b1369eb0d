"""Wald intervals, null models, resampling, and the results of tests."""
