"""What users do before and after a run. Each module backs one command."""
