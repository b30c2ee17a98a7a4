"""Sentences on how a torch module runs its recurrence, however it is read."""

RESET = (
    "The source starts from a zero state at every call that gives it none. "
    "What is checked is the recurrence left running."
)
LAST_STEP = "The source keeps only the last step's output. What is checked has an output at every step."


def time_axis(axis: int) -> str:
    """`axis` is that of a batch of sequences, so 1 for batch_first."""
    layout = "(batch, time, signals)" if axis else "(time, batch, signals)"
    return f"The source takes its input as {layout}. If it is given another layout, see batch_first."
