"""The papers' figures for any recording or labelled set, and a lecture's timeline."""
