"""Create cut lists, and edit cut list files as a user would."""

import json

import fpcore
from tests.helpers.files import touch_file


def edit_cut_list(path, change):
    """Rewrite the cut list at `path` after `change` has modified its entries in place."""
    content = json.loads(path.read_text())
    change(content["cuts"])
    path.write_text(json.dumps(content))
    touch_file(path)


def find_cut_entry(cuts, second):
    """Return the entry of `cuts` whose filler starts within 0.1 s after `second`, or None."""
    starts = ((cut.get("filler_start", cut["start"]), cut) for cut in cuts)
    return next((cut for start, cut in starts if second <= start < second + 0.1), None)


def set_cut_action(path, second, action):
    edit_cut_list(path, lambda cuts: find_cut_entry(cuts, second).update(action=action))


def create_model_cuts(spans, **fields):
    """Return a cut list in which `spans` are detections of a model, not manual cuts."""
    cuts = [
        fpcore.Cut(start=start, end=end, filler_start=start, filler_end=end, score=1, **fields)
        for start, end in spans
    ]
    return fpcore.CutList(cuts=cuts)
