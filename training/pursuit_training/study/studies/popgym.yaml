# The critics on tasks of POPGym (Morad et al., ICLR 2023).
environments:
  - popgym:popgym-RepeatPreviousEasy-v0
  - popgym:popgym-PositionOnlyCartPoleEasy-v0
recipe: pomdp
steps: 100000
evaluation_episodes: 50
