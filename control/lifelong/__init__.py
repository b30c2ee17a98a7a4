"""Lifelong learning: an NMPC whose model follows a drifting plant, one certified update at a time."""
