"""Internal model control: a proved inverse of the model, driven by the set-point less the model's error."""
