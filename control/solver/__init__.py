"""The optimal control problem of the NMPC, and its compiled solver."""
