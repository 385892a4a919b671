"""Flight of a policy on one or two real or emulated Crazyflies.

A camera, a policy runner and a vehicle exchange the stamped messages of `messages`. `session`
connects them in one process; `remote_session` is the vehicle's side when they run in several.
`pair` gives two vehicles the interface of one.
Stamps are `time.monotonic` values, and angles are in radians.
"""
