"""`FairTrainer`: a transformers Trainer that ends in the engine."""
