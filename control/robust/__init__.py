"""NMPC that keeps output limits under bounded disturbances."""
