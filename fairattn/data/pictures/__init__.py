"""Finding picture files, and one look at each before any work depends on it."""
