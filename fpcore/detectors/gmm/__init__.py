"""The Gaussian mixture detector (Tsiaras et al.)."""
