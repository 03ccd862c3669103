"""The browser playground and the interactive API reference."""
