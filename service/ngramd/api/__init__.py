"""The HTTP service: a plain WSGI application over the library."""
