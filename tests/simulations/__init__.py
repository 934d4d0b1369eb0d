"""Seeded simulations of every p-value and interval. Run `python -m tests.simulations`."""
