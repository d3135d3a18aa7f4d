"""What only training needs: what a method is, the loop, what it draws, and its checkpoints."""
