"""File access, and the policy that says which files a model may touch."""
