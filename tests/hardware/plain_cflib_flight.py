"""Take off and land with cflib alone, without importing Pursuit. Print the height reached."""

import sys
import time

import cflib.crtp
from cflib.crazyflie.log import LogConfig
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from cflib.crazyflie.syncLogger import SyncLogger
from cflib.positioning.motion_commander import MotionCommander


def print_height(drone):
    block = LogConfig("height", period_in_ms=10)
    block.add_variable("stateEstimate.z", "float")
    with SyncLogger(drone, block) as entries:
        print(next(entries)[1]["stateEstimate.z"])


cflib.crtp.init_drivers()
with SyncCrazyflie(sys.argv[1]) as drone:
    drone.wait_for_params()
    drone.cf.supervisor.send_arming_request(True)
    time.sleep(0.4)
    commander = MotionCommander(drone)
    commander.take_off(0.3, velocity=0.5)
    time.sleep(1.0)
    print_height(drone)
    commander.land()
