<?xml version="1.0"?>
<!-- Fast DDS on shared memory and 127.0.0.1 only. It requires
     ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT: LOCALHOST adds UDP on every interface. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>pursuit_loopback_shm</transport_id>
      <type>SHM</type>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>pursuit_loopback_udp</transport_id>
      <type>UDPv4</type>
      <interfaceWhiteList>
        <address>127.0.0.1</address>
      </interfaceWhiteList>
      <!-- Discovery reaches this many processes of the domain, as it does with LOCALHOST. -->
      <maxInitialPeersRange>32</maxInitialPeersRange>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pursuit_loopback" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>pursuit_loopback_shm</transport_id>
        <transport_id>pursuit_loopback_udp</transport_id>
      </userTransports>
      <builtin>
        <!-- With any unicast locator, Fast DDS opens no multicast socket. -->
        <metatrafficUnicastLocatorList>
          <locator/>
        </metatrafficUnicastLocatorList>
        <initialPeersList>
          <locator>
            <udpv4>
              <address>127.0.0.1</address>
            </udpv4>
          </locator>
        </initialPeersList>
      </builtin>
    </rtps>
  </participant>
</profiles>
