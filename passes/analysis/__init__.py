"""Questions that passes ask about IR."""
