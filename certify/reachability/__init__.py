"""Which outputs a model can reach: sampled, attained by optimised inputs, and guaranteed."""
