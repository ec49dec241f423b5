"""What every package may use: safe writing, text files, the console, devices and processes."""
