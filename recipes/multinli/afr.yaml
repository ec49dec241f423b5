# Automatic Feature Reweighting. Validation chooses among the steps.
extends: erm
method:
  name: afr
  steps: 500
