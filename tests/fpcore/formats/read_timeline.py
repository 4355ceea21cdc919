# /// script
# requires-python = "<3.14"
# dependencies = ["opentimelineio", "otio-cmx3600-adapter", "otio-fcp-adapter"]
# ///
"""Print a timeline as OpenTimelineIO parses it, in JSON. uv runs this in an older Python."""

import json
import sys

import opentimelineio as otio


def serialize_clip(clip):
    times = clip.source_range.start_time, clip.duration(), clip.range_in_parent().start_time
    return json.loads(clip.to_json_string()) | {
        "seconds": [round(t.to_seconds(), 3) for t in times]
    }


timeline = otio.adapters.read_from_file(sys.argv[1], **json.loads(sys.argv[2]))
result = {"timeline": json.loads(timeline.to_json_string())}
for kind, tracks in (("video", timeline.video_tracks()), ("audio", timeline.audio_tracks())):
    result[kind] = [[serialize_clip(clip) for clip in track.find_clips()] for track in tracks]
json.dump(result, sys.stdout)
