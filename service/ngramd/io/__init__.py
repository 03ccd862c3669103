"""Reading and writing files: text streams, atomic replacement and the model container."""
