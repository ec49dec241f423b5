# Distillation from a teacher that is trained for twice as long.
extends: erm
method:
  name: kd
  teacher_epochs: 4
