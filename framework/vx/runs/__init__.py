"""Running a recipe, and the files that a run leaves."""
