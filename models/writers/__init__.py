"""One writer for each format that a model leaves in."""
