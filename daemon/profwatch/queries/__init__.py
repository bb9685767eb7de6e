"""Read-only questions to the catalog and to stored results, for commands, HTTP and Python."""
