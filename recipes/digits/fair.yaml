# Groups inferred by XRM, sampled equally.
extends: erm
method:
  name: xrm
