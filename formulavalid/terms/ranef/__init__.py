"""ranef(g): a random intercept, line or curve for each subject."""
