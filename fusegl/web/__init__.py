"""Exports a function for the browser: its artifact as data, beside the runner in `runner/`."""
