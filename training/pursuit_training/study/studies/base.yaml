# Default values. Every other study extends this one.
format: 1

scenarios: []              # built-in names or files
environments: []           # Gymnasium ids, for any other POMDP
critics: [state, memory-state, history-state, observation-state]
seeds: [1, 2, 3, 4, 5]
recipe: fast
steps: null                # per run; null uses the recipe's value
set: {}                    # overrides for every run, as with `pursuit train --set`
variants: {}               # an additional axis: named sets of overrides
evaluation_episodes: 1000
