"""One writer for each format that a model leaves in."""

INITIAL_STATE_KEY = "rnncert.initial_state"
"""The entry of a one-step ONNX file's `metadata_props` that holds the start of each state block, as JSON."""
