"""A picture's text, whose it is, and the files that show it."""
