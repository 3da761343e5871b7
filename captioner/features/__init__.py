"""From pictures to encoder features, streamed or cached."""
