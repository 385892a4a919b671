"""The policy file: one ONNX graph with its metadata. docs/policy-file.md is the specification."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pursuit_deploy import POLICY_NAME
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.config.schema import check_format, validate_settings
from pursuit_sim.constants import ACTION_SIZE, CONTROL_HZ, IMAGE_SIZE, Evader
from pursuit_sim.utils.errors import InputError

FORMAT = 1
METADATA_KEY = "pursuit"
SHIPPED_DIRECTORY = Path(__file__).parent / "policies"
MAX_FILE_BYTES = 512 * 2**20
INPUTS = ("depth", "mask", "previous_action", "memory")
OUTPUTS = ("action", "next_memory")
POLICY_SECTIONS = ("camera", "action")  # sections that a policy keeps in any scenario
# The model's `doc_string` (field 6, of 71 bytes), placed first. A tool that rewrites the model
# serializes that field after others, so an edited file has no checksum rather than a wrong one.
_CHECKSUM_PREFIX = b"\x32\x47sha256:"
_CHECKSUM_END = len(_CHECKSUM_PREFIX) + 64

Float32Array = NDArray[np.float32]


def build_metadata(scenario: Scenario, training: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ONNX metadata of a policy trained in `scenario`."""
    camera, action = scenario.camera, scenario.action
    return {
        "format": FORMAT,
        "scenario": scenario.model_dump(mode="json"),
        "control_hz": CONTROL_HZ,
        "camera": {
            "width": IMAGE_SIZE,
            "height": IMAGE_SIZE,
            "focal_length_px": camera.focal_length,
            "principal_point_px": (IMAGE_SIZE / 2, IMAGE_SIZE / 2),
            "tilt_deg": camera.tilt_deg,
            "near_m": camera.near,
            "far_m": camera.far,
        },
        "action": {
            "max_body_rate_rad_s": action.max_body_rate,
            "min_thrust_n": scenario.thrust_command[0],
            "max_thrust_n": scenario.thrust_command[1],
        },
        "training": dict(training),
    }


def add_checksum(model: bytes) -> bytes:
    """Return the serialized `model`, preceded by its SHA-256. The result is still valid ONNX."""
    return _CHECKSUM_PREFIX + hashlib.sha256(model).hexdigest().encode() + model


def load_scenario_in_room(
    source: str | Path | Scenario,
    overrides: Mapping[str, Any],
    room: str | Path | Scenario | None,
) -> Scenario:
    """Load `source` with the `room` and `obstacles` of the scenario `room`, then `overrides`.

    The result is named SCENARIO@ROOM. Without `room`, this is `load_scenario`.
    """
    if room is None:
        return load_scenario(source, overrides)
    room_scenario = load_scenario(room)
    # As overrides, since `source` need not be valid in any other room.
    scenario = load_scenario(source, {**room_scenario.to_room_overrides(), **overrides})
    if scenario.random_rooms:
        raise InputError("--room gives one fixed room, so `random_rooms` cannot be set with it")
    if "name" in overrides:
        return scenario
    names = scenario.name.partition("@")[0], room_scenario.name.rpartition("@")[2]
    return scenario.model_copy(update={"name": "@".join(name[:99] for name in names)})


def get_evader_overrides(source: str | Path | None) -> dict[str, Any]:
    """Return the scenario overrides of `--evader`: one behaviour's name, or a CSV trajectory.

    A name takes precedence over a file of the same name. Without `source`, there are none.
    """
    if source is None:
        return {}
    names = [evader.name.lower() for evader in Evader if evader != Evader.TRAJECTORY]
    if (name := str(source).lower().replace("-", "_")) in names:
        return {"evader.mix": {name: 1}}
    if not (path := Path(source).expanduser()).is_file():
        raise InputError(f"no evader {str(source)!r}: give a CSV file or one of {', '.join(names)}")
    return {"evader.trajectory": str(path.absolute())}


class Policy:
    """A validated policy file, loaded in ONNX Runtime.

    `source` is an .onnx file, a run directory or the name of a shipped policy.
    """

    def __init__(self, source: str | Path, threads: int = 1) -> None:
        self.path = _find_policy_file(Path(source).expanduser())
        self.content = _read_policy_file(self.path)
        self._session = _create_session(self.path, self.content, threads)
        self.metadata = self._read_metadata()
        self.scenario = validate_settings(
            Scenario, self.metadata.get("scenario"), f"{self.path}: scenario"
        )
        self.memory_size = self._validate_tensors()

    def __call__(
        self,
        depth: Float32Array,
        mask: Float32Array,
        previous_action: Float32Array,
        memory: Float32Array,
    ) -> tuple[Float32Array, Float32Array]:
        """Return the mean action (N, 4) and the next memory (N, memory_size) for a batch."""
        inputs = dict(zip(INPUTS, (depth, mask, previous_action, memory), strict=True))
        action, next_memory = self._session.run(OUTPUTS, inputs)
        return action, next_memory

    def resolve_scenario(
        self,
        source: str | Path | Scenario | None = None,
        overrides: Mapping[str, Any] | None = None,
        room: str | Path | Scenario | None = None,
    ) -> Scenario:
        """Return the scenario `source` (by default the policy's), adapted to this policy.

        The camera and the action scales remain the policy's unless `overrides` names them. The
        thrust range is preserved in newtons, since the policy cannot observe a change of mass.
        `room` is as for `load_scenario_in_room`.
        """
        overrides = overrides or {}
        scenario = load_scenario_in_room(
            self.scenario if source is None else source, overrides, room
        )
        policy_overrides = {
            key: value
            for key, value in overrides.items()
            if key.partition(".")[0] in POLICY_SECTIONS
        }
        policy_scenario = load_scenario(self.scenario, policy_overrides)
        mass_ratio = self.scenario.airframe.mass / scenario.airframe.mass
        thrust_limits = {
            key: value * mass_ratio
            for key, value in policy_scenario.action
            if key.endswith("to_weight")
        }
        action = policy_scenario.action.model_copy(update=thrust_limits)
        return scenario.model_copy(update={"camera": policy_scenario.camera, "action": action})

    def _read_metadata(self) -> dict[str, Any]:
        text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise InputError(
                f"{self.path} is an ONNX file but not a Pursuit policy, or it is truncated: "
                f"it has no `{METADATA_KEY}` metadata"
            )
        try:
            metadata = json.loads(text)
            version = metadata["format"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(
                f"{self.path}: its `{METADATA_KEY}` metadata is corrupt: expected a JSON object "
                "with the key `format`"
            ) from None
        check_format(version, FORMAT, str(self.path))
        return metadata

    def _validate_tensors(self) -> int:
        """Check the names, types and shapes of the graph's tensors, and return the memory size."""
        tensors = [*self._session.get_inputs(), *self._session.get_outputs()]
        actual_shapes = {
            tensor.name: tensor.shape[1:] for tensor in tensors if tensor.type == "tensor(float)"
        }
        memory_size = (actual_shapes.get("memory") or [None])[0]
        image, action, memory = [IMAGE_SIZE, IMAGE_SIZE], [ACTION_SIZE], [memory_size]
        shapes = (image, image, action, memory, action, memory)
        expected_shapes = dict(zip(INPUTS + OUTPUTS, shapes, strict=True))
        has_fixed_batch_size = any(
            tensor.shape and isinstance(tensor.shape[0], int) for tensor in tensors
        )
        if (
            actual_shapes != expected_shapes
            or len(tensors) != len(expected_shapes)
            or has_fixed_batch_size
            or not isinstance(memory_size, int)
        ):
            description = ", ".join(f"{tensor.name} {tensor.shape}" for tensor in tensors)
            raise InputError(
                f"{self.path} does not have a Pursuit policy's tensors: it has {description}"
            )
        return memory_size


def _find_policy_file(source: Path) -> Path:
    if source.is_dir():
        if not (source / POLICY_NAME).is_file():
            raise InputError(
                f"{source} contains no {POLICY_NAME}; if it is a run that was killed, "
                f"`pursuit export {source}` creates one"
            )
        return source / POLICY_NAME
    if source.is_file():
        return source
    shipped_paths = {path.stem: path for path in sorted(SHIPPED_DIRECTORY.glob("*.onnx"))}
    if str(source) not in shipped_paths:
        raise InputError(
            f"no policy {source}: give an .onnx file, a run directory or one of "
            f"{', '.join(shipped_paths)}"
        )
    return shipped_paths[str(source)]


def _read_policy_file(path: Path) -> bytes:
    byte_count = path.stat().st_size
    if not byte_count:
        raise InputError(f"{path} is empty")
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    content = path.read_bytes()
    if content.startswith(_CHECKSUM_PREFIX) and content != add_checksum(content[_CHECKSUM_END:]):
        raise InputError(f"{path} is truncated or corrupt: its SHA-256 checksum does not match")
    return content


def _create_session(path: Path, content: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised as exceptions
    # Spinning threads would occupy the simulator's cores between two inference calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        reason = str(error).rsplit(" : ", 1)[-1].strip()
        raise InputError(f"{path} is truncated, corrupt or not an ONNX file ({reason})") from None
