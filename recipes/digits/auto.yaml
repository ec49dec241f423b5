# What `fairattn fit --fine-tune` does. With random weights to start from, the frozen heads have little to read.
extends: erm
method:
  name: auto
  fine_tune: true
