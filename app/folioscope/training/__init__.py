"""Distillation, SFT and GRPO for a reader, run on the serving loop. Requires the `train` extra."""
