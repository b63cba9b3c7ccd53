"""Turns each group of nodes into a shader, and the graph into a plan."""
