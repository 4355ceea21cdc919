"""Discovery, grouping and holds: from paths and settings to lecture jobs."""
