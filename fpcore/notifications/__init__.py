"""Messages to operators and lecturers, and the tokens in review links."""
