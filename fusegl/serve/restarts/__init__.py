"""Makes a new worker load what the first one did, or find out that it can't."""
