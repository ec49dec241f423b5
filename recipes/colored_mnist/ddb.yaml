# Recipe I: the amplifier's pseudo-groups, then GroupDRO.
extends: erm
method:
  name: ddb
  amplifier_epochs: 3
  diffusion: {size: 12, steps: 1500, per_class: 500, sampling_steps: 10}
