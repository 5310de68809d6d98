"""What the neural models share: layers, losses, the training loop and their files."""
