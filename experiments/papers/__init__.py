"""What the experiments of one paper share."""
