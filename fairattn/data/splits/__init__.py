"""From a source's rows to checked train, validation and test splits."""
