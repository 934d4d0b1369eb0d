"""Binary indicators: J scores, exact tests, and their report."""
