"""What a label is, and all that follows from that. Each kind of label is one file here, found by its name."""
