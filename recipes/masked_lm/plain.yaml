# Masked-LM fine-tuning on your own text: the control. Set data.root.
task: masked_lm
data:
  max_length: 128
model:
  name: distilbert/distilbert-base-uncased
method:
  name: plain
train:
  epochs: 2
  batch_size: 16
  lr: 5e-5
  max_grad_norm: 1
