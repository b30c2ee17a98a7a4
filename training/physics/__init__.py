"""Physics-informed models: wired units, bounded outputs and known relations."""
