"""The HTTP API, its web page and CompreFace's protocol. `mien.server.app.create_app` puts them together."""
