"""Building models: training, conversion, merging and adaptation."""
