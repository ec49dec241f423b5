"""FID, KID and PLE."""
