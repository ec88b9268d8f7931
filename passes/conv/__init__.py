"""The passes that work on convolution ops, and their helpers. No later pass knows what a convolution is."""
