"""The one training loop, and what methods build on."""
