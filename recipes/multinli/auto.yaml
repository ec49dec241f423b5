# What `fairattn fit --fine-tune` does on pairs of texts: plain fine-tuning, and fine-tuning against telling words.
extends: erm
method:
  name: auto
  fine_tune: true
