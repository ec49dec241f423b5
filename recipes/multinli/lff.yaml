# Learning from Failure, with a floor under the weights so that no row is dropped.
extends: erm
method:
  name: lff
  own_start: true
  floor: 2
