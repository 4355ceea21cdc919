# An Opencast workflow; docs/platforms.md says how to install it.
id: unhem
title: Take out filled pauses and publish
tags:
  - upload
  - schedule
displayOrder: 900
description: |-
  Takes "uh" and "um" out of the presenter and presentation tracks, and publishes the event.
  The recordings are archived as they were, with the flavor */original.
operations:
  - id: include
    description: Ingesting
    configurations:
      - workflow-id: partial-ingest

  - id: snapshot
    description: Archiving the recordings as they are
    configurations:
      - source-tags: archive

  - id: analyze-tracks
    exception-handler-workflow: partial-error
    description: Finding out which tracks there are
    configurations:
      - source-flavor: '*/source'

  # One of the next three runs. Both tracks go through one command, which keeps them in step.
  # Captions and chapters would no longer fit, so an event that comes with any is left as it is.
  - id: execute-once
    if: ${presenter_source_media} AND ${presentation_source_media} AND NOT (${captions_source_media} OR ${chapters_source_media})
    fail-on-error: false
    description: Cleaning both tracks
    configurations:
      - exec: /usr/local/bin/unhem-opencast
      - params: >-
          "#{unhem.folder}" #{id} clean "#{out}"
          presenter "#{flavor(presenter/source)}"
          presentation "#{flavor(presentation/source)}"
      - load: 4.0
      - set-workflow-properties: true
      - output-filename: unhem.properties
      - expected-type: Attachment

  - id: execute-once
    if: ${presenter_source_media} AND NOT ${presentation_source_media} AND NOT (${captions_source_media} OR ${chapters_source_media})
    fail-on-error: false
    description: Cleaning the presenter track
    configurations:
      - exec: /usr/local/bin/unhem-opencast
      - params: >-
          "#{unhem.folder}" #{id} clean "#{out}"
          presenter "#{flavor(presenter/source)}"
      - load: 4.0
      - set-workflow-properties: true
      - output-filename: unhem.properties
      - expected-type: Attachment

  - id: execute-once
    if: ${presentation_source_media} AND NOT ${presenter_source_media} AND NOT (${captions_source_media} OR ${chapters_source_media})
    fail-on-error: false
    description: Cleaning the presentation track
    configurations:
      - exec: /usr/local/bin/unhem-opencast
      - params: >-
          "#{unhem.folder}" #{id} clean "#{out}"
          presentation "#{flavor(presentation/source)}"
      - load: 4.0
      - set-workflow-properties: true
      - output-filename: unhem.properties
      - expected-type: Attachment

  - id: execute-once
    if: ${unhem_cleaned} AND ${presenter_source_media}
    exception-handler-workflow: partial-error
    description: Adding the cleaned presenter track
    configurations:
      - exec: /usr/local/bin/unhem-opencast
      - params: '"#{unhem.folder}" #{id} take ${unhem_presenter} "#{out}"'
      - output-filename: ${unhem_presenter}
      - expected-type: Track
      - target-flavor: presenter/cleaned

  - id: execute-once
    if: ${unhem_cleaned} AND ${presentation_source_media}
    exception-handler-workflow: partial-error
    description: Adding the cleaned presentation track
    configurations:
      - exec: /usr/local/bin/unhem-opencast
      - params: '"#{unhem.folder}" #{id} take ${unhem_presentation} "#{out}"'
      - output-filename: ${unhem_presentation}
      - expected-type: Track
      - target-flavor: presentation/cleaned

  - id: execute-once
    fail-on-error: false
    description: Removing unhem's working files
    configurations:
      - exec: /usr/local/bin/unhem-opencast
      - params: '"#{unhem.folder}" #{id} tidy'

  - id: tag
    if: ${unhem_cleaned}
    description: Setting the recordings aside
    configurations:
      - source-flavors: presenter/source,presentation/source
      - target-flavor: '*/original'

  - id: tag
    if: ${unhem_cleaned}
    description: Putting the cleaned tracks in their place
    configurations:
      - source-flavors: '*/cleaned'
      - target-flavor: '*/source'
      - target-tags: +archive

  - id: comment
    if: NOT ${unhem_cleaned}
    description: Noting that the event was not cleaned
    configurations:
      - description: Published with its filled pauses, as it has captions or chapters or unhem failed.
      - action: create

  - id: include
    description: Making previews for the editor
    configurations:
      - workflow-id: partial-preview

  - id: include
    description: Publishing
    configurations:
      - workflow-id: partial-publish

  - id: snapshot
    description: Archiving
    configurations:
      - source-tags: archive

  - id: cleanup
    fail-on-error: false
    description: Removing Opencast's working files
    configurations:
      - delete-external: true
      - preserve-flavors: security/*
