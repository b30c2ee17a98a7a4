"""The search for periodic orbits that refute δISS or put a floor under λ."""
