"""The web page and server for playing, accepting and rejecting cuts."""
