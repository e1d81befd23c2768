"""A folder's features and labels in memory, for the tools that help with labelling."""
