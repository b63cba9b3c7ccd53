"""One graph for calls whose own graphs differ only in numbers: lengths, offsets and constants.

`outline.py` parts a graph's numbers from the rest. `template.py` compares those of several graphs, and
`padding.py` builds the graph that takes the ones that differ at run time.
"""
