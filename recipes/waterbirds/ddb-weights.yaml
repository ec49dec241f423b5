# Recipe II. Its optimiser is not published, so this keeps Recipe I's. Sized for a GPU.
extends: ddb
method:
  recipe: 2
