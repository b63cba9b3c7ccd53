"""Derivatives and batches: from a part of a graph to more nodes. Each primitive has its own rules."""
