"""What users ask for, put together from the packages below."""
