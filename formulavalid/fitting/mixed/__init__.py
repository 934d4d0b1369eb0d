"""Models with `ps` or `ranef`: a subclass of statsmodels' MixedLM, and its linear algebra."""
