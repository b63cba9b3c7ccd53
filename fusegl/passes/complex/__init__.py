"""Lowers complex numbers to pairs of reals, so that no later stage has to know of them."""
