<?xml version="1.0"?>
<!-- A user's profile, which opens UDP and TCP on the second interface of the tests' network. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>user_udp</transport_id>
        <type>UDPv4</type>
        <interfaceWhiteList><address>192.0.2.1</address></interfaceWhiteList>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>user_tcp</transport_id>
        <type>TCPv4</type>
        <listening_ports><port>5100</port></listening_ports>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>user_shm</transport_id>
        <type>SHM</type>
        <segment_size>2000000</segment_size>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="user" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>true</useBuiltinTransports>
        <userTransports>
          <transport_id>user_udp</transport_id>
          <transport_id>user_tcp</transport_id>
          <transport_id>user_shm</transport_id>
        </userTransports>
        <builtin>
          <discovery_config><leaseDuration><sec>7</sec></leaseDuration></discovery_config>
          <initialPeersList>
            <locator><udpv4><address>192.0.2.1</address></udpv4></locator>
          </initialPeersList>
        </builtin>
      </rtps>
    </participant>
    <data_writer profile_name="/user_topic">
      <qos><publishMode><kind>ASYNCHRONOUS</kind></publishMode></qos>
    </data_writer>
  </profiles>
</dds>
