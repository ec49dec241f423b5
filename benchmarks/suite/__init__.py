"""The 27 real tasks that decide the defaults."""
