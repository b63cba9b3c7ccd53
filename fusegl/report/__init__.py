"""Says what a plan does, and why it takes the time that it takes."""
