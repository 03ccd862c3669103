"""Parsers and writers of the file formats that ngramd shares with other programs."""
