"""The baselines, each as fast as Python allows: no validation, no logging, orjson for JSON."""
