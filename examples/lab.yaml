# A lab with a ceiling, a pillar, a table and a shelf. What is left out comes from `open`.
extends: open

room:
  size: [7.0, 5.5, 2.6]
  ceiling: true
  wall_margin: 0.4
  ceiling_margin: 0.3
  # For a flight, `pursuit room measure` also finds the frame of Lighthouse or motion capture:
  # tracker_origin: [1.2, -0.7, 0.0]
  # tracker_heading_deg: -35.0

obstacles:
  - center: [1.0, 0.6, 1.3]      # pillar
    size: [0.5, 0.5, 2.6]
  - center: [-1.4, -1.0, 0.375]  # table
    size: [1.6, 0.8, 0.75]
  - center: [-0.8, 2.45, 0.9]    # shelf, against a wall
    size: [2.0, 0.6, 1.8]
    clearance: 0.2

airframe:
  mass: 0.031

evader:
  mix: {hover: 1, circle: 2, lemniscate: 2, potential_field: 1}
