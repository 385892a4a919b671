<?xml version="1.0"?>
<package format="3">
  <name>pursuit_nodes</name>
  <version>0.6.0</version>
  <description>Pursuit's camera, policy, Crazyflie and emulator as nodes</description>
  <maintainer email="maintainers@pursuit.invalid">The Pursuit contributors</maintainer>
  <license>BSD-3-Clause</license>

  <!-- Pursuit itself has no rosdep key: pip installs it, into the Python that runs colcon. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>pursuit_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- Optional: motion_capture_tracking_interfaces, for Crazyswarm2's named poses. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
