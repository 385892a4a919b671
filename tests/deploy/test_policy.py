import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from pursuit_deploy.policy import Policy
from pursuit_sim import InputError, load_scenario


def test_policy_file_needs_only_onnx_runtime(tiny_policy):
    onnx.checker.check_model(tiny_policy.path, full_check=True)
    session = onnxruntime.InferenceSession(tiny_policy.path.read_bytes())
    tensors = session.get_inputs() + session.get_outputs()
    assert [(tensor.name, tensor.shape) for tensor in tensors] == [
        ("depth", ["N", 64, 64]), ("mask", ["N", 64, 64]), ("previous_action", ["N", 4]),
        ("memory", ["N", 128]), ("action", ["N", 4]), ("next_memory", ["N", 128]),
    ]  # fmt: skip
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["pursuit"])
    assert (metadata["format"], metadata["control_hz"]) == (1, 25)
    assert metadata["scenario"] == load_scenario("wall").model_dump(mode="json")
    assert metadata["camera"]["focal_length_px"] == pytest.approx([18.5, 18.5])
    assert metadata["action"].pop("max_body_rate_rad_s") == [np.pi] * 3
    assert metadata["action"] == pytest.approx(
        {"min_thrust_n": 0, "max_thrust_n": 3.15 * 0.0282 * 9.81}
    )


@pytest.mark.parametrize("depth", [0.0, 20.0, 1e6])
def test_actions_stay_in_range_on_extreme_frames(tiny_policy, depth):
    for mask in (0, 1):
        shapes = [(5, 64, 64), (5, 64, 64), (5, 4), (5, 128)]
        values = (
            np.full(shape, value, np.float32)
            for shape, value in zip(shapes, (depth, mask, 1, 1e3), strict=True)
        )
        assert (np.abs(tiny_policy(*values)[0]) <= 1).all()


def rewrite_model(path, modify_model):
    model = onnx.load(path)
    modify_model(model)
    return model.SerializeToString()


def replace_metadata(path, text):
    return rewrite_model(path, lambda model: onnx.helper.set_model_props(model, {"pursuit": text}))


def remove_metadata(model):
    model.ClearField("metadata_props")


def add_input(model):
    model.graph.input.append(onnx.helper.make_tensor_value_info("state", 1, ["N", 64]))


@pytest.mark.parametrize(
    ("make_content", "message"),
    [
        (lambda path: b"", "is empty"),
        (lambda path: b"not a model", "not an ONNX file"),
        (lambda path: path.read_bytes()[:100_000], "truncated"),
        (lambda path: path.read_bytes()[:-10], "truncated"),
        (lambda path: rewrite_model(path, remove_metadata), "not a Pursuit"),
        (lambda path: replace_metadata(path, "[1"), "metadata is corrupt"),
        (lambda path: replace_metadata(path, '{"format": 2}'), "format version 2"),
        (lambda path: replace_metadata(path, '{"format": 1}'), "scenario"),
        (lambda path: rewrite_model(path, add_input), "does not have a Pursuit policy's tensors"),
    ],
)
def test_foreign_or_corrupt_file_is_refused(tiny_policy, tmp_path, make_content, message):
    (tmp_path / "policy.onnx").write_bytes(make_content(tiny_policy.path))
    with pytest.raises(InputError, match=message):
        Policy(tmp_path)


def test_resolve_scenario_keeps_camera_and_action_scales(tiny_policy, tmp_path):
    (tmp_path / "other.yaml").write_text(
        "airframe: {mass: 0.04}\ncamera: {fov_deg: 60}\naction: {max_body_rate: 9}"
    )
    policy_scenario, resolved = (
        tiny_policy.resolve_scenario(),
        tiny_policy.resolve_scenario(tmp_path / "other.yaml"),
    )
    assert policy_scenario == load_scenario("wall")
    assert (resolved.camera, resolved.action.max_body_rate) == (
        policy_scenario.camera,
        policy_scenario.action.max_body_rate,
    )
    assert resolved.action.max_thrust_to_weight * 0.04 == pytest.approx(3.15 * 0.0282)
    assert tiny_policy.resolve_scenario("flight-open").thrust_command == pytest.approx(
        policy_scenario.thrust_command
    )
    assert tiny_policy.resolve_scenario(overrides={"camera.tilt_deg": 5}).camera.tilt_deg == 5


def test_evaluation_imports_no_torch_and_disables_telemetry(tiny_policy):
    script = f"""
import os, sys
from pursuit_deploy.evaluation import evaluate
from pursuit_deploy.policy import Policy
evaluate(Policy({str(tiny_policy.path)!r}), episodes=2)
print("torch" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    env = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == [
        b"False",
        b"1",
    ]
