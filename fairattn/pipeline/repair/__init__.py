"""What only `repair` needs: the trained model that it is given, checks on it, and an encoder for its groups."""
