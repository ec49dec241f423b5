# What `fairattn fit` does: linear heads and an attention head on frozen DINOv2, and the best of them on validation.
data:
  name: celeba
  root: null # a folder with the publisher's or Kaggle's files; null downloads from the hub
  target: Blond_Hair
  sensitive: [Male] # read only by the final audit, unless method.group_rows allows more
  image_size: 98
model:
  name: facebook/dinov2-small
method:
  name: auto
train:
  encoder_precision: auto
