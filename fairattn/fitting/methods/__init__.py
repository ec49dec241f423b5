"""The methods of `fit` and `repair`, and the parts that baselines share with them."""
