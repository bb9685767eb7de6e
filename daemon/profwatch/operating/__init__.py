"""Setting a host up, checking it, and showing the service at work."""
