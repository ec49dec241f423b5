"""`FairTrainer` beside `transformers.Trainer`."""
