# The same with the (U)NC3 term of Xu et al. (2025) on gender words.
extends: plain
method:
  name: collapse
