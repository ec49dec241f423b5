# Provisional
extends: xrm
