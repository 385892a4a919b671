"""`pursuit train --from`: a new run that starts from a run or a policy file, its parent."""
