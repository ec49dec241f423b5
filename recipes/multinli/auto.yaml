# What `fairattn fit --fine-tune` does on pairs of texts: plain fine-tuning, and fine-tuning against telling words.
extends: erm
model:
  placement: last
  freeze: 4
method:
  name: auto
  fine_tune: true
train:
  encoder_precision: auto
  lr: 3e-4
