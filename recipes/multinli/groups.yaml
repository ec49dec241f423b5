# Groups inferred from the pretrained encoder, sampled equally. method.group_rows allows a few group labels.
extends: erm
method:
  name: groups
