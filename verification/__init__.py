"""The trusted base: outward-rounded arithmetic and the checkers of certificates and counterexamples."""
