"""Pictures, annotations, words and the model file."""
