"""A file for each family. A builder yields one blank module for each stage that the catalogue names."""
