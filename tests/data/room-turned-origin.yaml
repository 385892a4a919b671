# A closed room with a pillar, whose tracker has its origin on a table top near a corner.
room:
  size: [7.0, 5.5, 2.7]
  ceiling: true
  tracker_origin: [-2.4, 1.7, 0.8]
  tracker_heading_deg: 130
obstacles:
  - {center: [1.9, -1.3, 1.35], size: [0.3, 0.3, 2.7]}
