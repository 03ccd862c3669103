"""Reading KenLM's binary format, version 5: probing hash tables and bit-packed tries."""
