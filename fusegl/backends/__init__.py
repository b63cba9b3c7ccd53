"""Devices, their memory, and running a plan. Nothing outside this package touches GL."""
