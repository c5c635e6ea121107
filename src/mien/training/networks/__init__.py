"""The architectures that mien trains, and ways to load and hold them."""
