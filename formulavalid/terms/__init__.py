"""The formula terms, a folder each. `registry` lists them."""
