"""Array types, sizes and thread pools that every layer uses."""
