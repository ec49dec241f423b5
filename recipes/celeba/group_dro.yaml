# GroupDRO. A reference: it trains on the true groups.
extends: erm
method:
  name: group_dro
