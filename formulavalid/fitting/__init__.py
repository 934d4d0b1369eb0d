"""From terms and a response to coefficients."""
