"""From terms and a response to coefficients and their covariance."""
