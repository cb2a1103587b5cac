"""What runs inside a cell: standard library and pytest only, on Python 3.9+ and pytest 7+.

This folder is put on the cell's `PYTHONPATH`, which is why every name carries a prefix.
"""
