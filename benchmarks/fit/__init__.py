"""`fit`, its verdict and `FairClassifier` on planted data, and their cost."""
