# Plain training: one new block on frozen DINOv2 features. The control for `debiased`.
data:
  name: celeba
  root: null # a folder with the publisher's or Kaggle's files; null downloads from the hub
  target: Blond_Hair
  sensitive: [Male] # read only by the final audit
  image_size: 98
model:
  name: facebook/dinov2-small
  placement: append
  debias: false
  freeze: true
method:
  name: erm
train:
  epochs: 4
  batch_size: 128
  lr: 1e-4
