"""What the experiments share: running methods on folds, scoring them, and writing tables and plots."""
