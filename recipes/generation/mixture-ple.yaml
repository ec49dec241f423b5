# The same mixture by PLE, with the hypernetwork of Mayer et al. (2024).
extends: mixture
method:
  name: ple
  widths: [8, 8, 8]
  outer: true
