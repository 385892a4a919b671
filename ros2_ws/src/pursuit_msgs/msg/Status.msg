# The distance between the drones, and the statistics of the current or the last episode.

int32 IDLE=-1

std_msgs/Header header
int32 engagement           # the episode index, or IDLE between episodes
float64 separation         # m between the centres; NaN without a real evader
float64 min_separation     # m; NaN without a real evader, and before the first episode
uint32 intervention_count  # how often the guard has braked a pair
bool is_braking            # whether an intervention is in progress
float64 follow_fraction    # 0 to 1 in the follow task, otherwise NaN
