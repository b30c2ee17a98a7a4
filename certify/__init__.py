"""The certifier: searches for proofs and counterexamples, and the checks built on their results."""
