"""Simplifies a traced graph and groups its nodes into kernels."""
