"""The plots and the video of `pursuit log show`."""
