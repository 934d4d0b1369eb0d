"""What any term's curve gives: marginal means, bands and predictions."""
