# Groups inferred by Cross-Risk Minimisation, sampled equally.
extends: erm
method:
  name: xrm
