"""The one engine: from a trained last layer to a fairer one."""
