"""The first models and the objectives of the architectures that match words to pictures."""
