"""The checker for a metric that varies with the state. docs/varying-metric.md derives what it proves."""
