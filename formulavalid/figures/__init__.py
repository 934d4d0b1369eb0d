"""Drawing on matplotlib axes. matplotlib itself loads only when something is drawn."""
