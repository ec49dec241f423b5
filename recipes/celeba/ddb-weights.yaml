# Recipe II: the frozen amplifier's losses weight the rows.
extends: ddb
method:
  recipe: 2
  use: group_dro # the default; this recipe has no use for groups
