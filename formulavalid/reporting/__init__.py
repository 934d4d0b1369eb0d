"""Reports as blocks of values, and their rendering in each format."""
