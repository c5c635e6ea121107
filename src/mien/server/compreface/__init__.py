"""CompreFace's REST protocol: serving it, and importing people through it."""
