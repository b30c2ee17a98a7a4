"""Run a controller on a simulated plant, as a TOML file specifies."""
