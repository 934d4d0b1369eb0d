"""The response's distribution, a file for each. `registry` lists them."""
