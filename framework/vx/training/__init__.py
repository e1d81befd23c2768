"""Models, strategies and the one loop that trains them."""
