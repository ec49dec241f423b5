"""What work costs: seconds, energy, emissions and operations."""
