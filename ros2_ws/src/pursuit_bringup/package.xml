<?xml version="1.0"?>
<package format="3">
  <name>pursuit_bringup</name>
  <version>0.6.0</version>
  <description>Launches a pursuer, on the simulator or on a real Crazyflie</description>
  <maintainer email="maintainers@pursuit.invalid">The Pursuit contributors</maintainer>
  <license>BSD-3-Clause</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>pursuit_nodes</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rviz2</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
