"""From a formula and a table to clean columns. The only code that talks to patsy."""
