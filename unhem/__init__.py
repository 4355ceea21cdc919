"""What people touch: the command line. The Python API is `fpcore`."""
