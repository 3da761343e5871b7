"""A model on a split of a data set."""
