"""The architectures that mien trains, and ways to load, hold and export them."""
