"""All cropping, resizing and box conversion."""
