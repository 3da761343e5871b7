"""Runs a model's graphs: compiled for the CPU, or in torch on any device."""
