"""The compiled simulator behind `models.simulation`.

`lowering` turns a graph into a tape of instructions, which one cached `interpreter` runs, so that no model
waits for a compiler. Nothing here is rigorous: the checkers have arithmetic of their own.
"""
