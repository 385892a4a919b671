<?xml version="1.0"?>
<package format="3">
  <name>pursuit_msgs</name>
  <version>0.6.0</version>
  <description>Pursuit's messages that have no standard equivalent</description>
  <maintainer email="maintainers@pursuit.invalid">The Pursuit contributors</maintainer>
  <license>BSD-3-Clause</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>geometry_msgs</depend>
  <depend>std_msgs</depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
