"""Video analysis after Tsiaras et al., section 2.3.

The paper classifies every content change as writing. Here `scan` detects handwriting only:
`persistent_changes` that form `strokes`, outside the continuously moving regions (`motion_mask`,
`motion_sampling`). `changes` detects everything that is written, typed or shown, and excludes a
stationary speaker (`camera_region`).

Times are seconds from the start of the recording. A *level* is one step of 8-bit luma, and a *cell*
is one square of the `grid`.
"""
