# Deep Feature Reweighting. A reference: it refits the head on validation groups.
extends: erm
method:
  name: dfr
