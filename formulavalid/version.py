"""The version, where the build and the reports can both read it."""

__version__ = "0.2.0"
