"""From files and hubs to training, validation and test splits."""
