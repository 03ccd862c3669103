"""Settings, and the gunicorn server that runs the application."""
