"""A scenario's room, obstacles, drones and camera as Isaac Lab primitive assets."""

from isaaclab import sim
from isaaclab.assets import AssetBaseCfg, RigidObjectCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sensors import CameraCfg
from isaaclab.sim.spawners.sensors.sensors_cfg import OpenCvPinholeDistortionCfg
from isaaclab_newton.renderers import NewtonWarpRendererCfg
from torch import Tensor

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import IMAGE_SIZE
from pursuit_training.isaaclab.renderer import PerEnvIntrinsicsRenderer
from pursuit_training.isaaclab.rooms import BOX_PREFIX, get_initial_boxes

DRONE_NAMES = ("pursuer", "evader")
# The renderer limits ray length, not depth, and recompiles for each limit. This limit exceeds the
# size of any room, and `camera.far` is applied to the rendered image.
MAX_RAY_LENGTH = 1000.0  # m


def add_scene_assets(scene: InteractiveSceneCfg, scenario: Scenario) -> None:
    # All worlds share a fixed room. With `random_rooms`, each has its own copy of the boxes.
    parent_path = "{ENV_REGEX_NS}" if scenario.random_rooms else "/World"
    for index, box in enumerate(get_initial_boxes(scenario)):
        name = f"{BOX_PREFIX}{index}"
        setattr(scene, name, _create_box_config(f"{parent_path}/{name}", box))
    for name in DRONE_NAMES:
        setattr(scene, name, _create_drone_config(name, scenario))
    scene.camera = _create_camera_config(scenario)


def has_random_intrinsics(scenario: Scenario) -> bool:
    return scenario.camera_errors is not None and scenario.camera_errors.focal_length > 0


def _create_box_config(prim_path: str, box: Tensor) -> AssetBaseCfg:
    low, high = box
    return AssetBaseCfg(
        prim_path=prim_path,
        spawn=sim.CuboidCfg(size=tuple((high - low).tolist())),
        init_state=AssetBaseCfg.InitialStateCfg(pos=tuple(((low + high) / 2).tolist())),
    )


def _create_drone_config(name: str, scenario: Scenario) -> RigidObjectCfg:
    """Return a free body. Its pose, mass and inertia are set at each episode reset."""
    shape = sim.CuboidCfg(
        size=scenario.evader.size,
        visible=name == "evader",  # the camera is inside the pursuer
        semantic_tags=[("class", name)],
        rigid_props=sim.UsdPhysicsRigidBodyCfg(),
        mass_props=sim.MassCfg(mass=scenario.airframe.mass),
        collision_props=sim.UsdPhysicsCollisionCfg(collision_enabled=False),
    )
    return RigidObjectCfg(prim_path=f"{{ENV_REGEX_NS}}/{name}", spawn=shape)


def _create_camera_config(scenario: Scenario) -> CameraCfg:
    # Isaac Lab's default pinhole model supports only square pixels.
    fx, fy = scenario.camera.focal_length
    intrinsics = OpenCvPinholeDistortionCfg(
        fx=fx, fy=fy, cx=IMAGE_SIZE / 2, cy=IMAGE_SIZE / 2, image_size=(IMAGE_SIZE,) * 2
    )
    renderer_cfg = NewtonWarpRendererCfg(
        colorize_semantic_segmentation=False, enable_textures=False, create_default_light=False
    )
    if has_random_intrinsics(scenario):
        renderer_cfg.class_type = PerEnvIntrinsicsRenderer
        renderer_cfg.use_cuda_graph = False  # it allocates tensors for each frame
    return CameraCfg(
        prim_path="{ENV_REGEX_NS}/camera",
        width=IMAGE_SIZE,
        height=IMAGE_SIZE,
        data_types=["depth", "semantic_segmentation"],
        spawn=sim.PinholeCameraCfg(
            clipping_range=(scenario.camera.near, MAX_RAY_LENGTH), distortion=intrinsics
        ),
        renderer_cfg=renderer_cfg,
    )
