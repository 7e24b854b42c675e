"""The benchmark: ctrlflow beside its peers, and by itself at large sizes."""
