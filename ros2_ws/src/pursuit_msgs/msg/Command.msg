# The policy's command for one frame.

int32 IDLE=-1

std_msgs/Header header            # the frame's stamp, and the drone's base_link
int32 engagement                  # the episode index, or IDLE between episodes: never executed
geometry_msgs/Vector3 body_rates  # rad/s
float64 thrust                    # N, the total of all four rotors
float32[4] action                 # the policy's normalised output, which the guard checks
string policy                     # the SHA-256 of the policy file
