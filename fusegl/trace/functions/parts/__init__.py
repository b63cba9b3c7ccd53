"""What several families of functions are built from."""
