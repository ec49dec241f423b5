# Half of the texts have their gender words swapped. Of these recipes it left the least bias on validation.
extends: plain
method:
  swap: 0.5
