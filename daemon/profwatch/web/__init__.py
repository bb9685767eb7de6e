"""HTTP: metrics and health for anyone, and everything else behind the token."""
