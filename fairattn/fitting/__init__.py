"""One classification run, from its splits to its verdict. `fit`, `repair` and recipes all end here."""
