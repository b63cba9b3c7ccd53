"""Devices, their memory, and running a plan. Nothing outside this package touches GL.

`registry.py` has a backend (`egl.py`, `glfw.py`, `current.py` or a plug-in) open a context, and makes a
`Device` of it from the parts in `driver/`. `run/` runs plans on it.
"""
