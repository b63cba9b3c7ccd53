"""Rolls a Python `for` loop: traces its body on stand-ins for any iteration, and not once for each.

The loop stays a Python loop, over the generator in `iterations.py`. Between two items that generator reads
and sets the function's variables, through their cells. Whatever goes wrong, the trace starts again with
the loop unrolled, which `choices.py` sees to.
"""
