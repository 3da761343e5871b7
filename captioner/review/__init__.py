"""The local page on which a person checks and corrects captions, and its server."""
