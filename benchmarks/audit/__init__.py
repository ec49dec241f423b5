"""The audit's false alarms and speed, and HateCheck."""
