"""poly(x, degree): a polynomial, and the choice of its degree."""
