"""Reading hypothesis lists from JSON Lines and from the output files of speech recognizers."""
