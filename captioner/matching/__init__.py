"""Matching words to pictures and to their parts: search, locate and align."""
