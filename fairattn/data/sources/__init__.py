"""A user's own data: tables, folders of pictures, hub data sets and Python objects."""
