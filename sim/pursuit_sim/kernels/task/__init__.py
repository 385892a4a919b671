"""The pursuit task: reset, step, rules, evaders, teacher and privileged state."""
