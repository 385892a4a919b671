# The policy's input frame during an episode, after resampling: 64 x 64, row by row from the top.

std_msgs/Header header  # the frame's stamp, and the camera's optical frame
int32 engagement        # the episode index
float32[] depth         # m along the optical axis
uint8[] mask            # 1 on the evader, else 0
