# Automatic Feature Reweighting.
extends: erm
method:
  name: afr
