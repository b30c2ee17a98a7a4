"""The parts of `models.data`: each file format becomes tables of named columns."""
