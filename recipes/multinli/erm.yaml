# Plain fine-tuning of a six-layer BERT with one new block. The control for `debiased`.
data:
  name: multinli
  root: null # a folder with the publisher's or GLUE's files; null downloads from the hub
  sensitive: [negation] # read only by the final audit
model:
  name: sentence-transformers/all-MiniLM-L6-v2
  placement: append
  debias: false
method:
  name: erm
train:
  epochs: 1
  batch_size: 32
  lr: 1e-4
  max_grad_norm: 1
