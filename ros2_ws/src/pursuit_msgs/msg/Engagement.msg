# An episode's status: published when its initial state is sampled, when it starts and when it ends.

std_msgs/Header header  # the time of that event
uint32 seed
int32 number            # the episode index, as in `pursuit eval` with this seed
bool active             # whether the policy controls the drone
