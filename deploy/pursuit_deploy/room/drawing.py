"""A scale drawing of a room from above and from the side, with the space that the margins leave."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch, Rectangle

from pursuit_deploy.room.regions import compute_regions, compute_start_mask
from pursuit_hardware.frames import TrackerFrame
from pursuit_sim.config.room import Box
from pursuit_sim.config.scenario import SCENARIOS, Scenario
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import choose_output_path, write_atomically

SIGNATURE = "Written by pursuit room show"  # stored as each file's description
_MAX_VIEW_INCHES = (8.0, 9.0)  # the width, and the height of both views together
_LEFT_INCHES, _LEGEND_INCHES, _GAP_INCHES = 0.8, 2.9, 0.9
_AXIS_LENGTH, _VIEW_PADDING = 0.6, 0.3  # m
_STYLES: dict[str, dict[str, Any]] = {
    "room": {"label": "walls", "fill": False, "ec": "black", "lw": 2},
    "guard_limit": {"label": "guard's margin", "fill": False, "ec": "#d62728", "ls": ":"},
    "bounds": {"label": "bounds", "fill": False, "ec": "#1f77b4", "ls": "--"},
    "flying_space": {"label": "flying space", "fc": "#e3effa", "lw": 0, "zorder": 0},
    "start": {"label": "a Crazyflie can start\n(projected onto each view)", "fc": "#b5dfb0"},
    "obstacle": {"label": "obstacle", "fc": "#777777b0", "ec": "#333333", "zorder": 3},
    "raised": {
        "label": "obstacle above the floor",
        "fc": "#d9a05bb0",
        "ec": "#333333",
        "zorder": 3,
    },
}
_AXIS_COLOURS = {"x": "#c2185b", "y": "#1b5e20", "z": "#283593"}


def resolve_drawing_path(source: str, output_path: Path | None) -> Path:
    """Return `output_path`, or else a path beside `source`. It replaces only an earlier drawing."""
    if output_path is None:
        is_built_in = source in SCENARIOS.list_names()
        path = Path(f"{source}.png") if is_built_in else Path(source).with_suffix(".png")
        return choose_output_path(path.expanduser(), SIGNATURE)
    if (path := output_path.expanduser()).suffix.lower() not in (".png", ".svg"):
        raise InputError(f"--out must be a .png or .svg file, not {output_path}")
    if choose_output_path(path, SIGNATURE) != path:
        raise InputError(f"{path} exists, and is not a drawing of a room: use another --out")
    return path


def _project_box(box: Box, axis_indices: list[int]) -> tuple[tuple[float, float], float, float]:
    """Return the lower left corner, the width and the height."""
    (left, bottom), (width, height) = box[0][axis_indices], (box[1] - box[0])[axis_indices]
    return (left, bottom), width, height


def _draw_geometry(view: Axes, scenario: Scenario, axis_indices: list[int]) -> None:
    regions = compute_regions(scenario)
    for name in ("flying_space", "bounds", "guard_limit", "room"):
        view.add_patch(Rectangle(*_project_box(regions[name], axis_indices), **_STYLES[name]))
    walls = Rectangle(*_project_box(regions["room"], axis_indices), transform=view.transData)
    for index, obstacle in enumerate(scenario.obstacles):
        rectangle = _project_box(obstacle.solid, axis_indices)
        style = _STYLES["raised" if obstacle.solid[0][2] > 0.05 else "obstacle"]
        view.add_patch(Rectangle(*rectangle, **style))
        margin = FancyBboxPatch(
            *rectangle, f"round,pad={scenario.guard.margin}", **_STYLES["guard_limit"]
        )
        view.add_patch(margin).set_clip_path(walls)
        x, y = np.clip(obstacle.center, *regions["room"])[axis_indices]
        label_box = {"boxstyle": "round,pad=0.15", "fc": "white", "lw": 0, "alpha": 0.85}
        view.text(x, y, str(index), ha="center", va="center", size=8, bbox=label_box, zorder=4)


def _draw_tracker_axes(view: Axes, frame: TrackerFrame, axis_indices: list[int]) -> None:
    origin = frame.origin[axis_indices]
    directions = frame.to_room_vector(np.eye(3))[:, axis_indices]
    for (name, colour), direction in zip(_AXIS_COLOURS.items(), directions, strict=True):
        # From the side, x and y would overlap on one line.
        if (name == "z") == (2 in axis_indices):
            tip, arrow = origin + _AXIS_LENGTH * direction, {"arrowstyle": "<|-", "color": colour}
            view.annotate(
                name,
                tuple(origin),
                tuple(tip),
                color=colour,
                weight="bold",
                ha="center",
                va="center",
                arrowprops=arrow | {"lw": 1.8, "shrinkB": 0},
                zorder=5,
            )
    view.plot(*origin, "o", color="black", zorder=6, label="tracker's origin and axes")


def _create_figure(scenario: Scenario) -> Figure:
    room, frame = scenario.room, TrackerFrame.from_room(scenario.room)
    tips = frame.to_room_position(_AXIS_LENGTH * np.eye(3))
    extremes = np.vstack((*room.walls, frame.origin, tips))
    low, high = extremes.min(axis=0) - _VIEW_PADDING, extremes.max(axis=0) + _VIEW_PADDING
    spans = high - low
    # Both views have this scale, in inches per metre.
    scale = min(_MAX_VIEW_INCHES[0] / spans[0], _MAX_VIEW_INCHES[1] / (spans[1] + spans[2]))
    width, top_height, side_height = scale * spans
    figure_width = _LEFT_INCHES + max(width, 4.0) + _LEGEND_INCHES
    figure_height = max(top_height + side_height + 2.6 * _GAP_INCHES, 5.0)
    figure = Figure(figsize=(figure_width, figure_height))
    grid_axes, start_mask = compute_start_mask(scenario, (160, 160, 32))
    ceiling = "a ceiling" if room.ceiling else "no ceiling"
    for title, axis_index, height, bottom in (
        ("From above", 1, top_height, side_height + 1.7 * _GAP_INCHES),
        (f"From the side, along y, with {ceiling}", 2, side_height, 0.7 * _GAP_INCHES),
    ):
        inches = np.array([_LEFT_INCHES, bottom, width, height])
        view = figure.add_axes(tuple(inches / (2 * [figure_width, figure_height])))
        projected_mask = start_mask.any(axis=3 - axis_index).T.astype(float)
        view.contourf(
            grid_axes[0],
            grid_axes[axis_index],
            projected_mask,
            levels=(0.5, 1.5),
            colors=[_STYLES["start"]["fc"]],
            zorder=0.5,
        )
        _draw_geometry(view, scenario, [0, axis_index])
        _draw_tracker_axes(view, frame, [0, axis_index])
        view.set(xlim=(low[0], high[0]), ylim=(low[axis_index], high[axis_index]))
        view.set(xlabel="x, m", ylabel=f"{'xyz'[axis_index]}, m")
        view.set_title(title, loc="left", size=11)
        view.spines[:].set_color("#bbbbbb")
    handles = [*(Patch(**style) for style in _STYLES.values()), *view.lines]
    figure.axes[0].legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.suptitle("{}: {:g} x {:g} x {:g} m".format(scenario.name, *room.size), parse_math=False)
    return figure


def draw_room(scenario: Scenario, path: Path) -> None:
    """Write the drawing of a fixed room, in the format of the suffix of `path`."""
    with write_atomically(path) as temporary_path:
        metadata = {"Description": SIGNATURE}
        _create_figure(scenario).savefig(temporary_path, dpi=110, metadata=metadata)
