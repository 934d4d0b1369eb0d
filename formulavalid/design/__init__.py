"""What a term is to the fitting code: columns, penalties and named parameters."""
