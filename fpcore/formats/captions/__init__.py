"""Caption files: parsing, retiming, text editing and file names."""
