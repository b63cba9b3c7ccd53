"""The graph of primitives that tracing records and the later stages work on."""
