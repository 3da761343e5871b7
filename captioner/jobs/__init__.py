"""What each command does, from paths to files."""
