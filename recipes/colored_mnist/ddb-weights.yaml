# Recipe II: the frozen amplifier's losses weight the rows.
extends: ddb
method:
  recipe: 2
