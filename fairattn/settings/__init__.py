"""Settings as users write them: sections, YAML and KEY=VALUE."""
