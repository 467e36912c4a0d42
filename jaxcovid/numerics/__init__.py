"""Linear algebra and array plumbing that fusion and LMPL share."""
