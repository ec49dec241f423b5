# Diffusing DeBias with a small diffusion model of 16-pixel faces.
extends: erm
method:
  name: ddb
