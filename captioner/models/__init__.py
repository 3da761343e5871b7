"""Torch modules, one file a paper. They know no files and no options."""
