"""The flight controllers, and the guard that predicts them."""
