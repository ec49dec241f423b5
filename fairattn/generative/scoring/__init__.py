"""FID and KID, by class and across clients."""
