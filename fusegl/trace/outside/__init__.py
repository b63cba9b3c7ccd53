"""What a function reaches besides its arguments: globals, closures, objects and modules."""
