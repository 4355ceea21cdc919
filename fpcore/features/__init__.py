"""Audio features, as plain functions from arrays to arrays.

`samples` is a mono signal at 16 kHz. Frame `i` describes the 10 ms from `i / 100` s, and frames
are the first axis unless a docstring gives another shape. A name that ends in `_db` is a power
level in decibels.

`cepstrum`, `pitch` and `frontends` follow section 2.1 of Tsiaras, Panagiotakis and Stylianou,
"Video and audio based detection of filled hesitation pauses in classroom lectures". `contours`,
`syllables`, `discontinuity` and `prosody` follow section 3 of Reichel, Weiss and Michael, "Filled
pause detection by prosodic discontinuity features".
"""
