# Our best without group labels: XRM's groups count equally in a linear head on the class token and the mean patch.
extends: erm
model:
  placement: last
  freeze: all
  pool: native
method:
  name: xrm
  use: head
