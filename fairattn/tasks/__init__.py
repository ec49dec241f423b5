"""The recipe's schema and files, and each task's runner."""
