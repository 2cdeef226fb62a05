"""Training tasks, distilled episodes and their tensors."""
