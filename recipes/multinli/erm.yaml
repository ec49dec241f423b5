# Plain training of the seventh layer of a MiniLM that has learned to compare two texts. The control for `debiased`.
data:
  name: multinli
  root: null # a folder with the publisher's or GLUE's files; null downloads from the hub
  sensitive: [negation] # read only by the final audit
model:
  name: cross-encoder/ms-marco-MiniLM-L12-v2
  # Its later layers serve only its own task, ranking passages.
  options: {num_hidden_layers: 7, hidden_dropout_prob: 0.0, attention_probs_dropout_prob: 0.0}
  placement: last
  debias: false
  freeze: true # all but that layer
method:
  name: erm
train:
  epochs: 2
  batch_size: 64
  lr: 1e-3
  max_grad_norm: 1
  validations_per_epoch: 2
