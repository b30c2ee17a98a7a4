"""The search for a metric that varies with the state."""
