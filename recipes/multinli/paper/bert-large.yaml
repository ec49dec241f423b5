# Lu, Wang and Wang (2024): BERT large and a debiased block. Sized for a GPU.
extends: bert-base
model:
  name: google-bert/bert-large-uncased
train:
  lr: 5e-6
