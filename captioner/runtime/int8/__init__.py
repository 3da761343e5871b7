"""Runs an encoder in 8 bits: calibrates it once, and rewrites its graph from the result."""
