"""A live call of `grad` or its kin: the function is traced for this call alone, and gets what it asks for.

Real arrays would let a derivative slip past the hooks unseen. Stand-ins can't be read without our knowing.
"""
