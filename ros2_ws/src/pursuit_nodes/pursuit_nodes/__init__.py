"""Thin ROS 2 wrappers of the objects that `pursuit fly` uses. docs/ros.md lists the topics."""
