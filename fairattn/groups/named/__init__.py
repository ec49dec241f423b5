"""Attributes that a user names in words, and the words by which texts mention them."""
