"""What the passes share: index values, resolved views, and builders of kernel IR."""
