"""The passes that work on convolution ops. No other pass knows what a convolution is."""
