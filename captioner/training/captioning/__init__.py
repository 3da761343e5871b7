"""The first model and the objectives of the models that write captions."""
