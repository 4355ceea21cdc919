"""Run the workflow's command lines against a simulation of Opencast.

The simulation follows WorkflowOperationDefinitionImpl, ExecuteOnceWorkflowOperationHandler and
ExecuteServiceImpl, which also serve as the schema: Opencast publishes none for workflows.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import pytest
import yaml

from tests.helpers.paths import EXAMPLE_PATH, PROJECT_ROOT

pytestmark = pytest.mark.usefixtures("warm_cache")

WORKFLOW_DIRECTORY = PROJECT_ROOT / "infra/opencast"
WORKFLOW = yaml.safe_load((WORKFLOW_DIRECTORY / "unhem.yaml").read_text())
OPERATION_KEYS = {"id", "description", "if", "fail-on-error", "exception-handler-workflow"}
CONFIGURATION_KEYS = {
    "execute-once": {"exec", "params", "load", "set-workflow-properties"}
    | {"output-filename", "expected-type", "target-flavor", "target-tags"},
    "analyze-tracks": {"source-flavor"},
    "cleanup": {"delete-external", "preserve-flavors"},
    "comment": {"action", "description", "reason"},
    "include": {"workflow-id"},
    "snapshot": {"source-tags"},
    "tag": {"source-flavors", "target-flavor", "target-tags"},
}
VARIABLE = re.compile(r"\$\{(\w+)\}")


def get_configuration(operation):
    return {
        key: str(value) for entry in operation["configurations"] for key, value in entry.items()
    }


def test_workflow_uses_only_supported_keys():
    assert set(WORKFLOW) <= {"id", "title", "tags", "displayOrder", "description", "operations"}
    for operation in WORKFLOW["operations"]:
        assert set(operation) <= {*OPERATION_KEYS, "configurations"}
        assert all(len(entry) == 1 for entry in operation["configurations"])
        parameters = get_configuration(operation)
        assert set(parameters) <= CONFIGURATION_KEYS[operation["id"]]
        assert ("output-filename" in parameters) == ("expected-type" in parameters)


class Event:
    def __init__(self, directory, tracks, id="0b7a-41"):
        self.id = id
        self.root = directory / "un hem"
        self.variables = {}
        self.comments = []
        self.tracks = {}
        for index, (flavor, source) in enumerate(tracks.items()):
            (track_directory := directory / f"work space/{index}").mkdir(parents=True)
            self.tracks[flavor] = Path(
                shutil.copy(source, track_directory / f"track{source.suffix}")
            )
        self.first_track_directory = next(iter(self.tracks.values())).parent

    def run(self):
        for operation in WORKFLOW["operations"]:
            if not self.evaluate_condition(operation.get("if", "true")):
                continue
            parameters = {
                key: VARIABLE.sub(lambda match: self.variables[match[1]], value)
                for key, value in get_configuration(operation).items()
            }
            if operation["id"] == "execute-once":
                assert self.execute_command(parameters) or operation.get("fail-on-error") is False
            elif operation["id"] == "analyze-tracks":
                self.variables |= {
                    f"{flavor.replace('/', '_')}_media": "true" for flavor in self.tracks
                }
            elif operation["id"] == "comment":
                self.comments.append(parameters["description"])
            elif operation["id"] == "tag":
                flavor_pattern = parameters["source-flavors"].replace(",", "|").replace("*", r"\w+")
                for flavor in [
                    entry for entry in self.tracks if re.fullmatch(flavor_pattern, entry)
                ]:
                    target_flavor = parameters["target-flavor"].replace("*", flavor.split("/")[0])
                    self.tracks[target_flavor] = self.tracks.pop(flavor)
        return self

    def evaluate_condition(self, condition):
        expression = VARIABLE.sub(lambda match: self.variables.get(match[1], "false"), condition)
        return eval(expression.lower(), {"true": True, "false": False})

    def execute_command(self, parameters):
        output_path = self.first_track_directory / f"17_{parameters.get('output-filename')}"
        values = {"id": self.id, "out": output_path, "unhem.folder": self.root}
        values |= {f"flavor({flavor})": path for flavor, path in self.tracks.items()}
        parts = re.sub(
            r"#\{(.+?)\}", lambda match: str(values[match[1]]), parameters["params"]
        ).split('"')
        arguments = [
            argument
            for index, part in enumerate(parts)
            for argument in ([part] if index % 2 else part.split())
        ]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [WORKFLOW_DIRECTORY / Path(parameters["exec"]).name, *arguments]
        if subprocess.run(command, env=os.environ | {"PATH": path}).returncode:
            return False
        if parameters.get("set-workflow-properties"):
            self.variables |= dict(line.split("=") for line in output_path.read_text().split())
            output_path.unlink()
        elif "output-filename" in parameters:
            self.tracks[parameters["target-flavor"]] = output_path.rename(
                output_path.with_name(parameters["output-filename"])
            )
        return True


def get_last_frame_time(path):
    with av.open(str(path)) as container:
        last_packet = max(
            (packet for packet in container.demux(video=0) if packet.size),
            key=lambda packet: packet.pts,
        )
        return float(last_packet.pts * last_packet.time_base)


def write_video_only(output_path):
    with av.open(str(EXAMPLE_PATH)) as source, av.open(str(output_path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    return output_path


def test_both_tracks_are_replaced_by_synchronized_cleaned_tracks(tmp_path):
    tracks = {
        "presenter/source": EXAMPLE_PATH,
        "presentation/source": write_video_only(tmp_path / "a.mkv"),
    }
    event = Event(tmp_path, tracks).run()
    assert (len(event.tracks), event.comments, list(event.root.iterdir())) == (4, [], [])
    assert event.tracks["presenter/original"].read_bytes() == EXAMPLE_PATH.read_bytes()
    camera, screen = event.tracks["presenter/source"], event.tracks["presentation/source"]
    assert (camera.name, screen.name) == ("presenter.mp4", "presentation.mkv")
    assert get_last_frame_time(camera) < get_last_frame_time(EXAMPLE_PATH) - 1
    assert get_last_frame_time(screen) == pytest.approx(get_last_frame_time(camera), abs=0.04)


def test_single_track_event_is_cleaned(tmp_path):
    event = Event(tmp_path, {"presentation/source": EXAMPLE_PATH}).run()
    assert (
        get_last_frame_time(event.tracks["presentation/source"])
        < get_last_frame_time(EXAMPLE_PATH) - 1
    )


def test_unprocessable_event_is_published_unchanged_with_comment(tmp_path):
    (invalid_path := tmp_path / "bad.mp4").write_text("no")
    failed = Event(tmp_path / "1", {"presenter/source": invalid_path}).run()
    assert "is not a recording" in (failed.root / f"{failed.id}.log").read_text()
    captioned = Event(
        tmp_path / "2", {"presenter/source": EXAMPLE_PATH, "captions/source": invalid_path}
    ).run()
    for event in (failed, captioned):
        assert len(event.comments) == 1
        assert {flavor.split("/")[1] for flavor in event.tracks} == {"source"}


def test_event_id_cannot_escape_root_directory(tmp_path):
    event = Event(tmp_path, {"presenter/source": EXAMPLE_PATH}, id="..")
    event.root.mkdir()
    assert event.run().tracks["presenter/source"].exists()
    assert event.comments
