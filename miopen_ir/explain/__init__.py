"""What a chain of transforms does, as text and as a picture. `miopen-explain` is its front end."""
