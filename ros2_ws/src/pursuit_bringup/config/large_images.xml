<?xml version="1.0"?>
<!-- For a camera's driver: Fast DDS's default shared-memory segment is too small for one VGA image. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large</transport_id>
      <type>SHM</type>
      <maxMessageSize>8000000</maxMessageSize>
      <segment_size>32000000</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large" is_default_profile="true">
    <rtps><userTransports><transport_id>large</transport_id></userTransports></rtps>
  </participant>
</profiles>
